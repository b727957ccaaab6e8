//! Tells the user's Python code from that of installed packages.

use crate::text::counted;

/// The innermost frames of the user's that a stack shows.
const SHOWN_FRAMES: usize = 8;

pub fn is_python_package(path: &str) -> bool {
    ["/site-packages/", "/dist-packages/", "/lib/python3"].iter().any(|part| path.contains(part))
}

/// What a frame belongs to, unless it is the user's.
fn package_of(frame: &str) -> Option<&str> {
    if let Some((_, inside)) = frame.rsplit_once("/site-packages/").or_else(|| frame.rsplit_once("/dist-packages/")) {
        inside.split(['/', '.']).next()
    } else if is_python_package(frame) || frame.starts_with("<frozen ") {
        Some("the standard library")
    } else {
        None
    }
}

/// The user's frames, and one line for each stretch of others. A frame is `file:line in function`, innermost first.
pub fn folded_stack(frames: &[String]) -> Vec<String> {
    // Where all is installed, the user's own code is among it.
    let has_own = frames.iter().any(|frame| package_of(frame).is_none());
    let is_foreign = |frame: &String| has_own && package_of(frame).is_some();
    let (mut lines, mut shown, mut passed) = (Vec::new(), 0, 0);
    for stretch in frames.chunk_by(|inner, outer| is_foreign(inner) && is_foreign(outer)) {
        if shown == SHOWN_FRAMES {
            lines.push(format!("and {} more", frames.len() - passed));
            break;
        }
        passed += stretch.len();
        if is_foreign(&stretch[0]) {
            lines.push(format!("... {} in {}", counted(stretch.len() as u64, "frame"), packages(stretch)));
        } else {
            lines.push(stretch[0].clone());
            shown += 1;
        }
    }
    lines
}

fn packages(frames: &[String]) -> String {
    let mut names = Vec::new();
    for name in frames.iter().filter_map(|frame| package_of(frame)) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TORCH: &str = "/env/lib/python3.12/site-packages/torch/nn/module.py:7 in _call_impl";

    fn folded(frames: &[&str]) -> Vec<String> {
        folded_stack(&Vec::from_iter(frames.iter().map(|frame| frame.to_string())))
    }

    #[test]
    fn the_users_frames_stay_however_deep_they_lie() {
        let mut frames = vec![TORCH; 12];
        frames.extend(["/home/model.py:88 in forward", TORCH, "/usr/lib/python3/dist-packages/six.py:1 in call"]);
        frames.extend(["train.py:3 in <module>", "<frozen runpy>:88 in _run_code"]);
        let expected = [
            "... 12 frames in torch",
            "/home/model.py:88 in forward",
            "... 2 frames in torch, six",
            "train.py:3 in <module>",
            "... 1 frame in the standard library",
        ];
        assert_eq!(folded(&frames), expected);
    }

    #[test]
    fn a_program_that_is_all_installed_shows_its_innermost_frames() {
        assert_eq!(folded(&[TORCH; 11]), [vec![TORCH; 8], vec!["and 3 more"]].concat());
    }
}
