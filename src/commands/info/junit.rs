//! The devices as JUnit properties, under the names that OpenCV's test reports use.

use gputap_format::index::Device;
use gputap_format::text::printable;

pub fn document(all: &[&Device], current: &Device) -> String {
    let listed = all.iter().enumerate().map(|(number, device)| {
        (
            if device.device_type == "CPU" { "CPU" } else { "GPU" },
            format!(":{number}:{}:{}", device.name, device.version),
        )
    });
    let described = [
        ("cv_ocl_platformName", current.platform.clone()),
        ("cv_ocl_deviceType", current.device_type.clone()),
        ("cv_ocl_deviceName", current.name.clone()),
        ("cv_ocl_deviceVersion", current.version.clone()),
        ("cv_ocl_maxComputeUnits", current.compute_units.to_string()),
        ("cv_ocl_maxWorkGroupSize", current.max_work_group_size.to_string()),
        ("cv_ocl_localMemorySize", current.local_memory_bytes.to_string()),
        ("cv_ocl_maxMemAllocSize", current.max_allocation_bytes.to_string()),
        ("cv_ocl_haveDoubleSupport", u8::from(current.double_support).to_string()),
        ("cv_ocl_isUnifiedMemory", u8::from(current.unified_memory).to_string()),
    ];
    let line =
        |(name, value): (&str, String)| format!("      <property name=\"{name}\" value=\"{}\"/>\n", escaped(&value));
    let properties: String = listed.chain(described).map(line).collect();
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="gputap info" tests="0">
    <properties>
{properties}    </properties>
  </testsuite>
</testsuites>
"#
    )
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostile_name_stays_inside_its_attribute() {
        let device = Device { name: "a\"/><b &\x01".into(), ..Device::default() };
        let expected = r#"name="cv_ocl_deviceName" value="a&quot;/&gt;&lt;b &amp;\u{1}"/>"#;
        assert!(document(&[&device], &device).contains(expected));
    }
}
