//! `--gpu-core`, with core files that are built here as `cudacoredump.h` describes them.

use crate::support::{Finish, Scratch};
use crate::{OnStandIn, program};
use serde_json::json;
use std::fs;

const SOURCE: &str = "int tame(void) { return 1; }\n\nint wild(int *at) {\n    return *at;\n}\n";

/// Its type, its parent table and entry, the size of an entry, and its bytes.
type Section = (u32, [u32; 2], u64, Vec<u8>);

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn elf(sections: &[Section]) -> Vec<u8> {
    let (mut body, mut headers) = (Vec::new(), vec![0; 64]);
    for (kind, [link, info], entry_size, bytes) in sections {
        let (offset, size) = (64 + body.len() as u32, bytes.len() as u32);
        headers.extend(words(&[
            0,
            0x8000_0000 + kind,
            0,
            0,
            0,
            0,
            offset,
            0,
            size,
            0,
            *link,
            *info,
            1,
            0,
            *entry_size as u32,
            0,
        ]));
        body.extend(bytes);
    }
    let (table, count) = (64 + body.len() as u32, sections.len() as u32 + 1);
    let header =
        words(&[0x464c_457f, 0x3301_0102, 0, 0, 190 << 16 | 4, 1, 0, 0, 0, 0, table, 0, 0, 64, 64 << 16, count]);
    [header, body, headers].concat()
}

/// Thread 37 of block 3 stops in `wild`. Any machine code with a line table can stand for the module's.
fn core(scratch: &Scratch) -> Vec<u8> {
    fs::write(scratch.join("kernel.c"), SOURCE).unwrap();
    scratch.bare("cc").args(["-gdwarf-4", "-shared", "kernel.c", "-o", "kernel.so"]).succeeds();
    let lines = scratch.bare("objdump").args(["--dwarf=decodedline", "kernel.so"]).succeeds().stdout;
    let row =
        lines.lines().map(|line| Vec::from_iter(line.split_whitespace())).find(|row| row.get(1) == Some(&"4")).unwrap();
    let address = u32::from_str_radix(&row[2][2..], 16).unwrap();
    let thread = |index, exception| words(&[0, 0, 0, 0, 0, index, 0, 0, exception, 0, 0, 0]);
    elf(&[
        (7, [0, 0], 1, fs::read(scratch.join("kernel.so")).unwrap()),
        (13, [0, 0], 24, words(&[0, 0, 2, 0, 0, 0, 0, 0, 3, 0, 0, 0])),
        (14, [2, 1], 32, words(&[address, 0, 1, !0, !0, 0, 1, 0])),
        (15, [3, 0], 48, [thread(36, 0), thread(37, 14)].concat()),
    ])
}

/// The shell puts the file where the driver would, and then becomes the program.
fn run_with(scratch: &Scratch, core: &[u8]) -> crate::support::Output {
    fs::write(scratch.join("core"), core).unwrap();
    let script =
        r#"cp core "$(echo "$CUDA_COREDUMP_FILE" | sed "s/%h/$(uname -n)/; s/%p/$$/")"; exec "$0" late_fault bug"#;
    scratch.run(&["--gpu-core"], "sh").args(["-c", script]).arg(program()).on_stand_in().succeeds()
}

#[test]
fn the_fault_gets_its_thread_and_line() {
    let scratch = Scratch::new();
    let output = run_with(&scratch, &core(&scratch));
    output.says("thread [37, 0, 0] of block [3, 0, 0] met an illegal address in wild").says("can swallow a fault");
    let findings = scratch.json(&["findings"]);
    assert_eq!(json!([findings.len(), findings[0]["core"]["line"]]), json!([1, "kernel.c:4"]));
}

#[test]
fn a_cut_or_foreign_file_costs_only_itself() {
    let scratch = Scratch::new();
    let whole = core(&scratch);
    let foreign = fs::read(scratch.join("kernel.so")).unwrap();
    for (core, why) in
        [(&whole[..whole.len() - 9], "cut"), (&whole[..20], "cut"), (&foreign, "no core file"), (b"", "empty")]
    {
        let output = run_with(&scratch, core);
        output.says("fault: launch 3 (scale) faulted");
        assert!(output.stderr.lines().any(|line| line.contains("is not used") && line.contains(why)), "{output}");
    }
}
