//! Drives a browser with real key and mouse events: Chromium, or Firefox with `TEST_BROWSER=firefox`.

mod chromium;
mod firefox;
mod socket;

use serde_json::{Value, json};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

/// One tab. Any exception in the page, console error or request fails the test.
trait Engine {
    fn navigate(&mut self, url: &str);
    fn eval(&mut self, script: &str) -> Result<Value, Value>;
    fn resize(&mut self, width: u32, height: u32);
    fn prefer_dark(&mut self) -> bool;
    fn press(&mut self, key: &str);
    fn point(&mut self, at: [f64; 2]);
    /// Where it last pointed.
    fn click(&mut self, at: [f64; 2]);
    fn wheel(&mut self, at: [f64; 2], down: i32);
}

/// A browser's processes, which end with it.
struct Process {
    child: Child,
    _profile: TempDir,
}

impl Process {
    fn start(script: &str, profile: TempDir) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(profile.path()).process_group(0);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { child, _profile: profile }
    }
}

pub struct Browser(Box<dyn Engine>);

impl Browser {
    /// Writes the page of a run, and opens its verdict.
    pub fn of_report(scratch: &super::Scratch, run: &str) -> Self {
        super::Finish::succeeds(&mut scratch.gputap(&["report", run, "-o", "page.html"]));
        let mut browser = Self::start();
        browser.open(&scratch.join("page.html"), "");
        browser
    }

    pub fn start() -> Self {
        let mut browser = match std::env::var("TEST_BROWSER").as_deref() {
            Ok("firefox") => Self(Box::new(firefox::Firefox::start())),
            Ok("chromium") | Err(_) => Self(Box::new(chromium::Chromium::start())),
            Ok(other) => panic!("TEST_BROWSER is chromium or firefox, not {other}"),
        };
        browser.resize(1400, 900);
        browser
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        self.0.resize(width, height);
    }

    /// Turns the system's theme dark. False if this browser cannot be told to.
    pub fn prefer_dark(&mut self) -> bool {
        self.0.prefer_dark()
    }

    /// Returns once the first view is there. `target` is what follows the `#`.
    pub fn open(&mut self, page: &Path, target: &str) {
        self.load(&format!("file://{}#{target}", page.display()));
    }

    /// Opens the address afresh, as one does to whom it is sent. Nothing but the address survives.
    pub fn reload(&mut self) {
        // The page spaces out a burst of changes to its address.
        self.eval("new Promise((done) => setTimeout(done, 300))");
        let address = self.eval("location.href");
        self.load(address.as_str().unwrap());
    }

    fn load(&mut self, url: &str) {
        self.0.navigate("about:blank");
        self.0.navigate(url);
        self.wait("document.querySelector('main[data-view]') !== null");
    }

    /// `script` is one expression.
    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        match self.0.eval(script) {
            Ok(value) => value,
            Err(reply) => panic!("{script}: {reply:#}"),
        }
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
        keys.split(' ').for_each(|key| self.0.press(key));
    }

    /// Types over what a field holds.
    pub fn enter(&mut self, selector: &str, text: &str) {
        self.eval(&format!(
            "((field) => (field.focus(), field.select()))(document.querySelector({}))",
            json!(selector)
        ));
        self.0.press("Backspace");
        text.chars().for_each(|key| self.0.press(&key.to_string()));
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

    /// Moves the pointer to this many pixels from the element's centre.
    pub fn point(&mut self, selector: &str, [right, down]: [f64; 2]) -> [f64; 2] {
        let element = format!("document.querySelector({})", json!(selector));
        self.wait(&format!("{element} !== null"));
        let bounds = self.eval(&format!("{element}.getBoundingClientRect().toJSON()"));
        let centre = |start: &str, side: &str| bounds[start].as_f64().unwrap() + bounds[side].as_f64().unwrap() / 2.0;
        let at = [centre("x", "width") + right, centre("y", "height") + down];
        self.0.point(at);
        at
    }

    pub fn click_at(&mut self, selector: &str, offset: [f64; 2]) {
        let at = self.point(selector, offset);
        self.0.click(at);
    }

    pub fn click(&mut self, selector: &str) {
        self.click_at(selector, [0.0; 2]);
    }

    /// A notch is 100.
    pub fn wheel(&mut self, selector: &str, down: i32) {
        let at = self.point(selector, [0.0; 2]);
        self.0.wheel(at, down);
    }
}

fn text_of(selector: &str) -> String {
    format!(
        r"[...document.querySelectorAll({})].map((it) => it.innerText).join(' ').replace(/\s+/g, ' ')",
        json!(selector)
    )
}

impl Drop for Process {
    fn drop(&mut self) {
        // SAFETY: it takes no pointers, and the group's leader is our child and has not been reaped.
        unsafe { libc::killpg(self.child.id() as i32, libc::SIGKILL) };
        let _ = self.child.wait();
    }
}
