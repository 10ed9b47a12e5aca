//! Debian's headless Chromium, driven over WebDriver, and plain requests.

use std::fs;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use polder_lab::wait_for;
use reqwest::blocking::Client;
use serde_json::{Value, json};

const DRIVER: &str = "127.0.0.1:9515";
/// The key under which WebDriver names an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub fn client() -> Client {
    let builder = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    builder
        .tls_certs_only([])
        .timeout(std::time::Duration::from_secs(120))
        .build()
        .expect("it needs nothing")
}

/// The status and the body.
pub fn get(url: &str) -> (u16, String) {
    let response = client().get(url).send().expect("the server answers");
    (response.status().as_u16(), response.text().expect("the body arrives"))
}

/// It ends with the sandbox.
pub struct Browser {
    session: String,
}

impl Browser {
    #[expect(clippy::zombie_processes, reason = "it ends with the sandbox")]
    pub fn start() -> Self {
        assert!(polder_lab::is_inside(), "a browser may only run inside polder_lab::live");
        Command::new("chromedriver")
            .arg("--port=9515")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("chromedriver starts");
        wait_for("chromedriver", 60, || TcpStream::connect(DRIVER).is_ok());
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--hide-scrollbars",
        ];
        let wishes = json!({ "goog:chromeOptions": { "args": arguments }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let driver = Self { session: format!("http://{DRIVER}/session") };
        let made = driver.call("", json!({ "capabilities": { "alwaysMatch": wishes } }));
        Self {
            session: format!(
                "{}/{}",
                driver.session,
                made["sessionId"].as_str().expect("it names the session")
            ),
        }
    }

    #[track_caller]
    fn call(&self, path: &str, body: Value) -> Value {
        let answer = client().post(format!("{}{path}", self.session)).body(body.to_string()).send();
        let answer: Value =
            serde_json::from_str(&answer.and_then(|it| it.text()).expect("chromedriver answers"))
                .expect("it is JSON");
        assert!(
            answer["value"]["error"].is_null(),
            "{path} {body}: {}",
            answer["value"]["message"]
        );
        answer["value"].clone()
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.call("/goog/cdp/execute", json!({ "cmd": command, "params": parameters }))
    }

    pub fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url }));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    fn find(&self, selector: &str) -> String {
        let found = self.call("/element", json!({ "using": "css selector", "value": selector }));
        format!("/element/{}", found[ELEMENT].as_str().expect("it names the element"))
    }

    #[track_caller]
    pub fn await_text(&self, part: &str) {
        wait_for(&format!("the page to say {part:?}"), 60, || self.text().contains(part));
    }

    /// Gives the element the focus, and types there.
    #[track_caller]
    pub fn type_into(&self, selector: &str, keys: &str) {
        self.call(&format!("{}/value", self.find(selector)), json!({ "text": keys }));
    }

    /// A click that leads to no other page. It leaves the pointer in the element's middle.
    #[track_caller]
    pub fn press(&self, selector: &str) {
        self.call(&format!("{}/click", self.find(selector)), json!({}));
    }

    /// Waits for the page that it leads to.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.evaluate("window.isOld = true");
        self.press(selector);
        wait_for("the next page", 60, || {
            self.evaluate("!window.isOld && document.readyState == 'complete'") == true
        });
    }

    pub fn submit(&self, text: &str) {
        self.call(&format!("{}/clear", self.find("main input")), json!({}));
        self.type_into("main input", text);
        self.click("main button");
    }

    /// Tests the page on a dark phone and on a light desktop, and keeps a picture of each in
    /// `screenshots`, beside the program.
    #[track_caller]
    pub fn inspect(&self, name: &str) {
        let folder =
            std::path::Path::new(env!("CARGO_BIN_EXE_polder")).with_file_name("screenshots");
        fs::create_dir_all(&folder).expect("the build folder is writable");
        let mut backgrounds = Vec::new();
        for (width, scheme) in [(375, "dark"), (1280, "light")] {
            let resize = |height: &Value| {
                let screen = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
                self.devtools("Emulation.setDeviceMetricsOverride", screen);
            };
            resize(&json!(400));
            let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
            self.devtools("Emulation.setEmulatedMedia", json!({ "features": features }));
            assert_eq!(
                self.evaluate("document.documentElement.scrollWidth"),
                width,
                "{name} is wider than its screen"
            );
            let cut_off = "[...document.querySelectorAll('.cards td')]\
                           .filter(cell => cell.getBoundingClientRect().right > innerWidth).length";
            assert_eq!(self.evaluate(cut_off), 0, "{name} has text beyond its screen");
            backgrounds.push(self.evaluate("getComputedStyle(document.body).backgroundColor"));
            resize(&self.evaluate("Math.min(document.documentElement.scrollHeight, 1800)"));
            let picture = self.devtools("Page.captureScreenshot", json!({}));
            let picture = BASE64_STANDARD
                .decode(picture["data"].as_str().unwrap_or_default())
                .expect("it is base64");
            fs::write(folder.join(format!("{name}-{scheme}.png")), picture)
                .expect("the folder is writable");
        }
        assert_ne!(backgrounds[0], backgrounds[1]);
        let foreign = "script:not([src$='page.js']), img, link:not([rel=icon])";
        assert_eq!(self.evaluate(&format!("document.querySelectorAll({foreign:?}).length")), 0);
        assert!(!self.text().contains('`'), "{name} shows a backtick: {}", self.text());
        let complaints = self.call("/se/log", json!({ "type": "browser" }));
        let is_of_status = |it: &Value| it["source"] == "network";
        assert!(
            complaints.as_array().is_some_and(|all| all.iter().all(is_of_status)),
            "{name}: {complaints}"
        );
    }
}
