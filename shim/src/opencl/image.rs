//! The geometry and pixel types of images.

use super::driver::ask;
use gputap_format::element::{ElementType, Lanes, Number};
use gputap_format::index::Image;
use opencl_sys::*;
use std::ops::Range;

/// The image and the size of its pixels.
pub fn describe(handle: u64, image_type: u32) -> (Image, u64) {
    let number = |name| ask!(answer, clGetImageInfo(handle, name)).unwrap_or(0u64);
    let [channel_order, channel_type] = ask!(answer, clGetImageInfo(handle, CL_IMAGE_FORMAT)).unwrap_or([0u32; 2]);
    let side = |name, types: &[u32]| if types.contains(&image_type) { number(name).max(1) } else { 1 };
    let image = Image {
        image_type,
        channel_order,
        channel_type,
        width: number(CL_IMAGE_WIDTH),
        height: side(CL_IMAGE_HEIGHT, &[CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE2D_ARRAY, CL_MEM_OBJECT_IMAGE3D]),
        depth: side(CL_IMAGE_DEPTH, &[CL_MEM_OBJECT_IMAGE3D]),
        layers: side(CL_IMAGE_ARRAY_SIZE, &[CL_MEM_OBJECT_IMAGE1D_ARRAY, CL_MEM_OBJECT_IMAGE2D_ARRAY]),
    };
    (image, number(CL_IMAGE_ELEMENT_SIZE))
}

/// The whole image as the `region` of a copy.
pub fn extent(image: &Image) -> [u64; 3] {
    match image.image_type {
        CL_MEM_OBJECT_IMAGE1D_ARRAY => [image.width, image.layers, 1],
        _ => [image.width, image.height, image.depth * image.layers],
    }
}

/// The origins and regions that make up a run of pixels, counted row by row.
pub fn boxes([width, height, _]: [u64; 3], pixels: Range<u64>) -> Vec<([u64; 3], [u64; 3])> {
    let (mut boxes, mut at, slice) = (Vec::new(), pixels.start, width * height);
    while at < pixels.end {
        let (origin, left) = ([at % width, at / width % height, at / slice], pixels.end - at);
        let region = match origin {
            [0, 0, _] if left >= slice => [width, height, left / slice],
            [0, y, _] if left >= width => [width, (left / width).min(height - y), 1],
            [x, ..] => [left.min(width - x), 1, 1],
        };
        at += region.iter().product::<u64>();
        boxes.push((origin, region));
    }
    boxes
}

/// A pixel as it is stored. Packed formats are one integer.
pub fn element(image: &Image, pixel: u64) -> Option<ElementType> {
    let number = match image.channel_type {
        CL_SNORM_INT8 | CL_SIGNED_INT8 => Number::I8,
        CL_UNORM_INT8 | CL_UNSIGNED_INT8 => Number::U8,
        CL_SNORM_INT16 | CL_SIGNED_INT16 => Number::I16,
        CL_UNORM_INT16 | CL_UNSIGNED_INT16 | CL_UNORM_SHORT_565 | CL_UNORM_SHORT_555 => Number::U16,
        CL_SIGNED_INT32 => Number::I32,
        CL_UNSIGNED_INT32 | CL_UNORM_INT_101010 | CL_UNORM_INT_101010_2 => Number::U32,
        CL_HALF_FLOAT => Number::F16,
        CL_FLOAT => Number::F32,
        _ => return None,
    };
    let lanes = pixel / number.size() as u64;
    (lanes > 0 && lanes * number.size() as u64 == pixel)
        .then_some(ElementType { number, lanes: Lanes::Packed(lanes as u8) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_hold_every_run_of_pixels_in_order() {
        for start in 0..60 {
            for end in start..=60 {
                let mut pixels = Vec::new();
                for ([x, y, z], [width, height, depth]) in boxes([5, 3, 4], start..end) {
                    assert!(x + width <= 5 && y + height <= 3 && z + depth <= 4);
                    for row in (z..z + depth).flat_map(|z| (y..y + height).map(move |y| z * 3 + y)) {
                        pixels.extend(row * 5 + x..row * 5 + x + width);
                    }
                }
                assert_eq!(pixels, (start..end).collect::<Vec<_>>());
            }
        }
    }
}
