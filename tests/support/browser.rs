//! Drives Debian's chromium over its debugging pipe, with real key and mouse events.

use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

/// It reads descriptor 3 and writes 4. No name resolves, so that it cannot reach out on its own account.
const START: &str = "exec timeout 300 chromium --headless --no-sandbox --disable-gpu --remote-debugging-pipe \
    --disable-background-networking --disable-component-update '--host-resolver-rules=MAP * ~NOTFOUND' \
    --user-data-dir=\"$0\" about:blank 3<&0 4>&1 >/dev/null";

/// One tab. Any exception in the page, console error or request fails the test.
pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
    sent: u64,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", START]).arg(profile.path()).process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, replies, session: Value::Null, sent: 0, _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = attached["sessionId"].take();
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        let screen = json!({"width": 1400, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        browser
    }

    /// Writes the page of a run, and opens its verdict.
    pub fn of_report(scratch: &super::Scratch, run: &str) -> Self {
        super::Finish::succeeds(&mut scratch.gputap(&["report", run, "-o", "page.html"]));
        let mut browser = Self::start();
        browser.open(&scratch.join("page.html"), "");
        browser
    }

    /// A command of the DevTools protocol.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut request = json!({"id": self.sent, "method": method, "params": params});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        self.child.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).expect("chromium is needed");
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "chromium ended, or is not installed");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            let params = &message["params"];
            let is_fault = match message["method"].as_str() {
                Some("Runtime.exceptionThrown") => true,
                Some("Log.entryAdded") => params["entry"]["level"] == "error",
                Some("Network.requestWillBeSent") => params["type"] != "Document",
                _ => !message["error"].is_null(),
            };
            assert!(!is_fault, "{message:#}");
            if message["id"] == self.sent {
                return message["result"].take();
            }
        }
    }

    /// Returns once the first view is there. `target` is what follows the `#`.
    pub fn open(&mut self, page: &Path, target: &str) {
        self.call("Page.navigate", json!({"url": "about:blank"}));
        self.call("Page.navigate", json!({"url": format!("file://{}#{target}", page.display())}));
        self.wait("document.querySelector('main[data-view]') !== null");
    }

    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        let params = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let mut reply = self.call("Runtime.evaluate", params);
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply:#}");
        reply["result"]["value"].take()
    }

    /// Waits until the script is true, and the page has been painted.
    #[track_caller]
    pub fn wait(&mut self, script: &str) {
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
        while self.eval(script) != true {
            assert!(std::time::Instant::now() < deadline, "never true: {script}\n{}", self.text("body"));
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        self.eval("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
    }

    /// What the elements show, with single spaces.
    pub fn text(&mut self, selector: &str) -> String {
        self.eval(&text_of(selector)).as_str().unwrap().into()
    }

    /// Waits until the elements show this text.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, text: &str) {
        self.wait(&format!("{}.includes({})", text_of(selector), json!(text)));
    }

    /// Keys by their names, with spaces between them: `/ n a n Enter`.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            let (text, code) = match key {
                "Enter" => ("\r", 13),
                "Tab" => ("", 9),
                _ => (if key.len() == 1 { key } else { "" }, 0),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
                self.call("Input.dispatchKeyEvent", event);
            }
        }
    }

    /// Presses Tab until such an element has the focus.
    #[track_caller]
    pub fn tab_to(&mut self, selector: &str) {
        for _ in 0..40 {
            if self.eval(&format!("document.activeElement.matches({})", json!(selector))) == true {
                return;
            }
            self.press("Tab");
        }
        panic!("Tab does not reach {selector}");
    }

    /// A mouse event, this many pixels from the element's centre.
    pub fn mouse(&mut self, kind: &str, selector: &str, [right, down]: [f64; 2], mut more: Value) {
        let bounds =
            self.eval(&format!("document.querySelector({}).getBoundingClientRect().toJSON()", json!(selector)));
        let centre = |start: &str, side: &str| bounds[start].as_f64().unwrap() + bounds[side].as_f64().unwrap() / 2.0;
        (more["type"], more["x"], more["y"]) =
            (kind.into(), (centre("x", "width") + right).into(), (centre("y", "height") + down).into());
        self.call("Input.dispatchMouseEvent", more);
    }
}

fn text_of(selector: &str) -> String {
    format!(
        r"[...document.querySelectorAll({})].map((it) => it.innerText).join(' ').replace(/\s+/g, ' ')",
        json!(selector)
    )
}

impl Drop for Browser {
    fn drop(&mut self) {
        // SAFETY: it takes no pointers, and the group's leader is our child and has not been reaped.
        unsafe { libc::killpg(self.child.id() as i32, libc::SIGKILL) };
        let _ = self.child.wait();
    }
}
