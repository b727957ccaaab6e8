//! An argument's value for a message.

/// The number in `bytes`, if `type_name` is a scalar type of C or OpenCL C that has their size.
pub fn scalar_text(type_name: &str, bytes: &[u8]) -> Option<String> {
    let mut wide = [0; 8];
    wide.get_mut(..bytes.len())?.copy_from_slice(bytes);
    let word = u64::from_ne_bytes(wide);
    Some(match (type_name, bytes.len()) {
        ("float", 4) => f32::from_bits(word as u32).to_string(),
        ("double", 8) => f64::from_bits(word).to_string(),
        ("int", 4) => (word as i32).to_string(),
        ("long" | "long long", 8) => (word as i64).to_string(),
        ("uint" | "ulong" | "ushort" | "uchar", _) => word.to_string(),
        _ if type_name.starts_with("unsigned") && !type_name.contains('*') => word.to_string(),
        _ => return None,
    })
}
