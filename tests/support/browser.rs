//! Headless Chromium, through its WebDriver.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fantoccini::actions::{InputSource, KeyAction, KeyActions, MOUSE_BUTTON_LEFT, MouseActions, PointerAction};
use fantoccini::elements::Element;
use fantoccini::key::Key;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use super::{Running, eventually, free_port, runtime};

pub struct Browser {
    client: Client,
    pub downloads: tempfile::TempDir,
    _driver: Running,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let (port, downloads) = (free_port(), tempfile::tempdir().unwrap());
        let driver = Command::new("chromedriver")
            .arg(format!("--port={port}"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let driver = Running(Some(driver.expect("chromedriver is needed; scripts/test installs it")));
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
            --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1280,900";
        let mut flags: Vec<&str> = flags.split_whitespace().collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({ "goog:chromeOptions": { "args": flags, "prefs": { "download.default_directory": downloads.path() } } });
        eventually("chromedriver", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let client = runtime()
            .block_on(
                builder.capabilities(options.as_object().unwrap().clone()).connect(&format!("http://127.0.0.1:{port}")),
            )
            .unwrap();
        let browser = Self { client, downloads, _driver: driver };
        browser.go(url);
        browser
    }

    pub fn go(&self, url: &str) -> &Self {
        runtime().block_on(self.client.goto(url)).unwrap();
        self
    }

    pub fn reload(&self) -> &Self {
        runtime().block_on(self.client.refresh()).unwrap();
        self
    }

    pub fn resize(&self, width: u32) {
        runtime().block_on(self.client.set_window_size(width, 900)).unwrap();
    }

    /// Runs the body of a function, and waits for it if it returns a promise.
    pub fn script(&self, body: &str) -> Value {
        runtime().block_on(self.client.execute(body, Vec::new())).unwrap()
    }

    pub fn text(&self) -> String {
        self.script("return document.body.innerText").as_str().unwrap().to_owned()
    }

    pub fn address(&self) -> String {
        self.script("return location.href").as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn until<T>(&self, what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
        let started = Instant::now();
        loop {
            if let Some(value) = attempt() {
                return value;
            }
            assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting for {what} in:\n{}", self.text());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        self.until(text, || self.text().contains(text).then_some(self))
    }

    #[track_caller]
    pub fn hides(&self, text: &str) -> &Self {
        self.until(&format!("the end of {text}"), || (!self.text().contains(text)).then_some(self))
    }

    #[track_caller]
    fn act<T>(&self, locator: Locator, action: impl AsyncFn(Element) -> Result<T, fantoccini::error::CmdError>) -> T {
        self.until(&format!("{locator:?}"), || {
            runtime().block_on(async { action(self.client.find(locator).await?).await }).ok()
        })
    }

    /// The link, button, label or summary with this text.
    #[track_caller]
    pub fn click(&self, text: &str) -> &Self {
        let path = format!("//*[self::a or self::button or self::summary or self::label][normalize-space()={text:?}]");
        self.act(Locator::XPath(&path), async |element| element.click().await);
        self
    }

    #[track_caller]
    pub fn click_on(&self, selector: &str) -> &Self {
        self.act(Locator::Css(selector), async |element| element.click().await);
        self
    }

    #[track_caller]
    pub fn type_in(&self, selector: &str, keys: &str) -> &Self {
        self.act(Locator::Css(selector), async |element| element.send_keys(keys).await);
        self
    }

    #[track_caller]
    pub fn value(&self, selector: &str) -> String {
        self.act(Locator::Css(selector), async |element| element.prop("value").await).unwrap()
    }

    /// Presses Tab until the focus is on what has this text, and then Enter.
    #[track_caller]
    pub fn tab_to(&self, text: &str) -> &Self {
        let press = |key: Key| {
            let (down, up) = (KeyAction::Down { value: key.into() }, KeyAction::Up { value: key.into() });
            runtime().block_on(self.client.perform_actions(KeyActions::new("keys".into()).then(down).then(up))).unwrap()
        };
        self.until(text, || {
            press(Key::Tab);
            (self.script("return document.activeElement.innerText") == text).then(|| press(Key::Enter))
        });
        self
    }

    /// Presses the mouse in the middle of an element, and lets go this many pixels to the right.
    pub fn drag(&self, selector: &str, x: i32) -> &Self {
        self.act(Locator::Css(selector), async |element| {
            let steps = MouseActions::new("mouse".into())
                .then(PointerAction::MoveToElement { element, duration: None, x: 0.0, y: 0.0 })
                .then(PointerAction::Down { button: MOUSE_BUTTON_LEFT })
                .then(PointerAction::MoveBy { duration: None, x: x.into(), y: 0.0 })
                .then(PointerAction::Up { button: MOUSE_BUTTON_LEFT });
            self.client.perform_actions(steps).await
        });
        self
    }

    pub fn paste(&self, text: &str) -> &Self {
        self.script(&format!(
            "const clipboardData = new DataTransfer(); clipboardData.setData('text/plain', {});
             document.body.dispatchEvent(new ClipboardEvent('paste', {{ clipboardData, bubbles: true }}))",
            json!(text)
        ));
        self
    }

    /// Drops the files at `paths`, which a script can get only through an input.
    pub fn drop_files(&self, paths: &[String]) -> &Self {
        self.script("document.body.insertAdjacentHTML('beforeend', '<input id=picked type=file multiple>')");
        self.type_in("#picked", &paths.join("\n")).script(
            "const dataTransfer = new DataTransfer(); for (const file of picked.files) dataTransfer.items.add(file); picked.remove();
             document.body.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true, cancelable: true }))",
        );
        self
    }

    pub fn downloaded(&self, name: &str) -> String {
        self.until(name, || {
            std::fs::read_to_string(self.downloads.path().join(name)).ok().filter(|text| !text.is_empty())
        })
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = runtime().block_on(self.client.clone().close());
    }
}
