//! This module controls a headless Chromium through ChromeDriver.

use std::{fs, net::TcpListener, process::Command};

use base64::Engine;
use serde_json::{Value, json};

use crate::harness::{Process, REPOSITORY_ROOT, wait_until};

pub struct Browser {
    http_client: reqwest::blocking::Client,
    url: String,
    _driver: Process,
}

impl Browser {
    pub fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let _driver = Process::start(Command::new("chromedriver").args([&format!("--port={port}"), "--silent"]));
        benchfleet_shared::client::get_crypto_provider();
        let http_client =
            reqwest::blocking::Client::builder().no_proxy().timeout(None).tls_certs_only([]).build().unwrap();
        let mut browser = Self { http_client, url: format!("http://127.0.0.1:{port}"), _driver };
        wait_until("ChromeDriver to listen", || {
            browser.http_client.get(format!("{}/status", browser.url)).send().is_ok()
        });
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --no-proxy-server --window-size=1280,900";
        let args: Vec<_> =
            flags.split_whitespace().chain(nix::unistd::geteuid().is_root().then_some("--no-sandbox")).collect();
        let capabilities = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session = browser.post_command("session", json!({"capabilities": {"alwaysMatch": capabilities}}));
        browser.url += &format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post_command(&self, path: &str, body: Value) -> Value {
        let mut response: Value =
            self.http_client.post(format!("{}/{path}", self.url)).json(&body).send().unwrap().json().unwrap();
        assert!(response.get("value").is_some(), "the response to `{path}` has no `value`: {response}");
        assert!(response["value"]["error"].is_null(), "{path} {body}: {}", response["value"]["message"]);
        response["value"].take()
    }

    pub fn open_url(&self, url: &str) {
        self.post_command("url", json!({ "url": url }));
    }

    pub fn evaluate_script(&self, expression: &str) -> Value {
        self.post_command("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    pub fn count_elements(&self, selector: &str) -> u64 {
        self.evaluate_script(&format!("document.querySelectorAll({}).length", json!(selector))).as_u64().unwrap()
    }

    #[track_caller]
    fn find_element(&self, strategy: &str, selector: &str) -> String {
        let element = self.post_command("element", json!({"using": strategy, "value": selector}));
        format!("element/{}", element.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    /// Clicks the link or button whose text contains `label`, and waits until the next page has loaded.
    #[track_caller]
    pub fn click_and_wait(&self, label: &str) {
        self.evaluate_script("window.isPreviousPage = true");
        let element = self.find_element("xpath", &format!("//*[self::a or self::button][contains(., '{label}')]"));
        self.post_command(&format!("{element}/click"), json!({}));
        wait_until("the next page to load", || {
            self.evaluate_script("!window.isPreviousPage && document.readyState == 'complete'") == true
        });
    }

    pub fn type_text(&self, selector: &str, text: &str) {
        self.post_command(&format!("{}/value", self.find_element("css selector", selector)), json!({ "text": text }));
    }

    pub fn get_page_text(&self) -> String {
        self.evaluate_script("document.body.textContent").as_str().unwrap().into()
    }

    /// Asserts that the page contains `expected_texts`, fits the window's width, has no scripts and violates no content
    /// security policy. Saves a screenshot as `target/screenshots/{screenshot_name}.png`.
    #[track_caller]
    pub fn assert_page_and_save_screenshot(&self, screenshot_name: &str, expected_texts: &[&str]) {
        let page_text = self.get_page_text();
        for expected_text in expected_texts {
            assert!(
                page_text.contains(expected_text),
                "the page does not contain {expected_text:?}: {page_text:.3000}"
            );
        }
        assert_eq!(self.evaluate_script("document.documentElement.scrollWidth <= innerWidth"), true);
        assert_eq!(self.evaluate_script("document.scripts.length"), 0);
        let log_entries = self.post_command("se/log", json!({"type": "browser"}));
        assert!(log_entries.is_array(), "the browser log is not an array: {log_entries}");
        let log = log_entries.to_string();
        assert!(!log.contains("Content Security"), "{log}");
        assert!(!log.contains("Error:"), "{log}");
        let clip_region = self.evaluate_script(
            "({x: 0, y: 0, scale: 1, width: innerWidth, height: Math.min(1800, document.body.scrollHeight)})",
        );
        let screenshot_command =
            json!({"cmd": "Page.captureScreenshot", "params": {"captureBeyondViewport": true, "clip": clip_region}});
        let png = base64::prelude::BASE64_STANDARD
            .decode(self.post_command("goog/cdp/execute", screenshot_command)["data"].as_str().unwrap());
        fs::create_dir_all(format!("{REPOSITORY_ROOT}/target/screenshots")).unwrap();
        fs::write(format!("{REPOSITORY_ROOT}/target/screenshots/{screenshot_name}.png"), png.unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.http_client.delete(&self.url).send().ok();
    }
}
