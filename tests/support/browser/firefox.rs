//! Debian's firefox-esr, over WebDriver BiDi.

use super::socket::Socket;
use super::{Engine, Process};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};

const START: &str = "HOME=\"$0\" exec timeout 300 firefox-esr --headless --no-remote --profile \"$0\" \
    --remote-debugging-port 0 about:blank 2>&1";

/// No name resolves and no proxy is used, so that it cannot reach out on its own account.
const PREFERENCES: &str = r#"
user_pref("network.dns.disabled", true);
user_pref("network.trr.mode", 5);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("general.smoothScroll", false);
"#;

pub struct Firefox {
    _process: Process,
    socket: Socket,
    context: Value,
    sent: u64,
}

impl Firefox {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        std::fs::write(profile.path().join("user.js"), PREFERENCES).unwrap();
        let mut process = Process::start(START, profile);
        let mut lines = BufReader::new(process.child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port =
            lines.find_map(|line| line.strip_prefix("WebDriver BiDi listening on ws://127.0.0.1:")?.parse().ok());
        // It would stall on a full pipe.
        std::thread::spawn(move || lines.count());
        let socket = Socket::connect(port.expect("firefox-esr ended, or is not installed"), "/session");
        let mut browser = Self { _process: process, socket, context: Value::Null, sent: 0 };
        browser.call("session.new", json!({"capabilities": {}}));
        browser.context = browser.call("browsingContext.create", json!({"type": "tab"}))["context"].take();
        let events = json!({"events": ["log.entryAdded", "network.beforeRequestSent"], "contexts": [browser.context]});
        browser.call("session.subscribe", events);
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        self.socket.send(&json!({"id": self.sent, "method": method, "params": params}).to_string());
        loop {
            let mut message: Value = serde_json::from_slice(&self.socket.receive()).unwrap();
            let params = &message["params"];
            // Firefox's own style sheet holds a font, for the bullets of lists.
            let is_own_font = params["request"]["url"].as_str().is_some_and(|url| url.starts_with("data:font/"));
            let is_fault = match message["method"].as_str() {
                Some("log.entryAdded") => params["level"] == "error",
                Some("network.beforeRequestSent") => params["navigation"].is_null() && !is_own_font,
                _ => message["type"] == "error",
            };
            assert!(!is_fault, "{message:#}");
            if message["id"] == self.sent {
                return message["result"].take();
            }
        }
    }

    fn act(&mut self, device: &str, actions: Value) {
        let source = json!({"type": device, "id": device, "actions": actions});
        self.call("input.performActions", json!({"context": self.context, "actions": [source]}));
    }
}

impl Engine for Firefox {
    fn navigate(&mut self, url: &str) {
        self.call("browsingContext.navigate", json!({"context": self.context, "url": url, "wait": "complete"}));
    }

    fn eval(&mut self, script: &str) -> Result<Value, Value> {
        let expression = format!("Promise.resolve({script}).then((it) => JSON.stringify(it ?? null))");
        let params = json!({"expression": expression, "target": {"context": self.context}, "awaitPromise": true});
        let reply = self.call("script.evaluate", params);
        reply["result"]["value"].as_str().and_then(|text| serde_json::from_str(text).ok()).ok_or(reply)
    }

    fn resize(&mut self, width: u32, height: u32) {
        let params = json!({"context": self.context, "viewport": {"width": width, "height": height}});
        self.call("browsingContext.setViewport", params);
    }

    fn prefer_dark(&mut self) -> bool {
        false
    }

    fn press(&mut self, key: &str) {
        // WebDriver's codes for the keys that have names.
        let value = match key {
            "Backspace" => "\u{e003}",
            "Tab" => "\u{e004}",
            "Enter" => "\u{e006}",
            "End" => "\u{e010}",
            "Home" => "\u{e011}",
            "ArrowLeft" => "\u{e012}",
            "ArrowUp" => "\u{e013}",
            "ArrowRight" => "\u{e014}",
            "ArrowDown" => "\u{e015}",
            _ => key,
        };
        self.act("key", json!([{"type": "keyDown", "value": value}, {"type": "keyUp", "value": value}]));
    }

    fn point(&mut self, [x, y]: [f64; 2]) {
        self.act("pointer", json!([{"type": "pointerMove", "x": x as i32, "y": y as i32}]));
    }

    fn click(&mut self, _: [f64; 2]) {
        self.act("pointer", json!([{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]));
    }

    fn wheel(&mut self, [x, y]: [f64; 2], down: i32) {
        self.act("wheel", json!([{"type": "scroll", "x": x as i32, "y": y as i32, "deltaX": 0, "deltaY": down}]));
    }
}
