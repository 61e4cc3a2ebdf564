//! Headless Chromium, driven over WebDriver.

use std::path::Path;
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Process, eventually};

/// The WebDriver codes of two keys.
pub const ENTER: &str = "\u{e007}";
pub const TAB: &str = "\u{e004}";
const ELEMENT_KEY: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    http: reqwest::Client,
    session: String,
    _driver: Process,
}

impl Browser {
    /// Its profile and log go in `folder`.
    pub async fn start(folder: &Path) -> Self {
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("HOME", folder);
        let mut driver = Process::start(command, &folder.join("chromedriver.log"));
        let port: u16 = eventually("chromedriver listens", async || {
            driver.assert_running();
            driver.log().split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok()
        })
        .await;
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let mut browser = Self { http, session: format!("http://127.0.0.1:{port}/session"), _driver: driver };
        let profile = format!("--user-data-dir={}", folder.join("profile").display());
        // With a pipe, Chromium ends when its driver does. Its sandbox does not run as root.
        let args = ["--headless", "--remote-debugging-pipe", "--no-sandbox", "--disable-dev-shm-usage", &profile];
        // chromedriver would otherwise wait for the frame of a log that is being followed.
        let wanted = json!({
            "pageLoadStrategy": "none", "goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "ALL"},
        });
        let opened = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).await.unwrap();
        browser.session += &format!("/{}", opened["sessionId"].as_str().unwrap());
        browser
    }

    async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value, Value> {
        let request = self.http.request(method, format!("{}{path}", self.session));
        let answer = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        let succeeded = answer.status().is_success();
        let value = answer.json::<Value>().await.unwrap()["value"].take();
        if succeeded { Ok(value) } else { Err(value) }
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value, Value> {
        self.call(Method::POST, path, body).await
    }

    pub async fn open(&self, url: &str) {
        self.post("/url", json!({"url": url})).await.unwrap();
        self.loaded(url).await;
    }

    pub async fn loaded(&self, url: &str) {
        let is_loaded = format!("location.href == {} && document.readyState == 'complete'", json!(url));
        eventually(&format!("{url} has loaded"), async || (self.evaluate(&is_loaded).await == true).then_some(()))
            .await;
    }

    /// The value of an expression in the page, or null while the page is being replaced.
    pub async fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.post("/execute/sync", script).await.unwrap_or_default()
    }

    /// Waits for the page or its frame to show `text`, and returns all that they show.
    pub async fn shows(&self, text: &str) -> String {
        let all = "document.body.innerText + (frames[0]?.document.body?.innerText ?? '')";
        let shown = async || self.evaluate(all).await.as_str().filter(|all| all.contains(text)).map(str::to_owned);
        eventually(&format!("the page shows {text:?}"), shown).await
    }

    /// Waits for the element, and acts on it.
    async fn act(&self, selector: &str, action: &str, body: Value) {
        eventually(&format!("{selector} takes {action}"), async || {
            let found = self.post("/element", json!({"using": "css selector", "value": selector})).await.ok()?;
            self.post(&format!("/element/{}/{action}", found[ELEMENT_KEY].as_str()?), body.clone()).await.ok()
        })
        .await;
    }

    pub async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    pub async fn type_into(&self, selector: &str, keys: &str) {
        self.act(selector, "value", json!({"text": keys})).await;
    }

    /// Presses keys wherever the focus is.
    pub async fn press(&self, keys: &[&str]) {
        let strokes = keys.iter().flat_map(|key| ["keyDown", "keyUp"].map(|way| json!({"type": way, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.post("/actions", json!({"actions": [keyboard]})).await.unwrap();
    }

    pub async fn become_a_phone(&self) {
        let screen = json!({"width": 375, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": screen});
        self.post("/goog/cdp/execute", command).await.unwrap();
    }

    /// Ends the browser, and returns what it complained of, such as a load that failed or that the policy blocked.
    pub async fn quit(self) -> Vec<Value> {
        let log = self.post("/se/log", json!({"type": "browser"})).await.unwrap();
        self.call(Method::DELETE, "", Value::Null).await.unwrap();
        log.as_array().unwrap().iter().filter(|entry| entry["level"] == "SEVERE").cloned().collect()
    }
}
