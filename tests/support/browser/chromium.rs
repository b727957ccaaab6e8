//! Debian's chromium, over its debugging pipe.

use super::{Engine, Process};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::ChildStdout;

/// It reads descriptor 3 and writes 4. No name resolves, so that it cannot reach out on its own account.
const START: &str = "exec timeout 300 chromium --headless --no-sandbox --disable-gpu --remote-debugging-pipe \
    --disable-background-networking --disable-component-update '--host-resolver-rules=MAP * ~NOTFOUND' \
    --user-data-dir=\"$0\" about:blank 3<&0 4>&1 >/dev/null";

pub struct Chromium {
    process: Process,
    replies: BufReader<ChildStdout>,
    session: Value,
    sent: u64,
}

impl Chromium {
    pub fn start() -> Self {
        let mut process = Process::start(START, tempfile::tempdir().unwrap());
        let replies = BufReader::new(process.child.stdout.take().unwrap());
        let mut browser = Self { process, replies, session: Value::Null, sent: 0 };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = attached["sessionId"].take();
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    /// A command of the DevTools protocol.
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut request = json!({"id": self.sent, "method": method, "params": params});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        let mut requests = self.process.child.stdin.as_ref().unwrap();
        requests.write_all(format!("{request}\0").as_bytes()).expect("chromium is needed");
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
}

impl Engine for Chromium {
    fn navigate(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    fn eval(&mut self, script: &str) -> Result<Value, Value> {
        let params = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let mut reply = self.call("Runtime.evaluate", params);
        if reply["exceptionDetails"].is_null() { Ok(reply["result"]["value"].take()) } else { Err(reply) }
    }

    fn resize(&mut self, width: u32, height: u32) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    fn prefer_dark(&mut self) -> bool {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
        self.call("Emulation.setEmulatedMedia", features);
        true
    }

    fn press(&mut self, key: &str) {
        let (text, code) = match key {
            "Enter" => ("\r", 13),
            "Tab" => ("", 9),
            "Backspace" => ("", 8),
            _ => (if key.len() == 1 { key } else { "" }, 0),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    fn point(&mut self, [x, y]: [f64; 2]) {
        self.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y}));
    }

    fn click(&mut self, [x, y]: [f64; 2]) {
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    fn wheel(&mut self, [x, y]: [f64; 2], down: i32) {
        let event = json!({"type": "mouseWheel", "x": x, "y": y, "deltaX": 0, "deltaY": down});
        self.call("Input.dispatchMouseEvent", event);
    }
}
