//! Headless Chromium or Firefox, through its WebDriver.

use std::cell::Cell;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fantoccini::actions::{InputSource, KeyAction, KeyActions, MOUSE_BUTTON_LEFT, MouseActions, PointerAction};
use fantoccini::elements::Element;
use fantoccini::error::CmdError;
use fantoccini::key::Key;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use super::{Running, eventually, fixture, free_port, runtime};

pub struct Browser {
    client: Client,
    pub downloads: tempfile::TempDir,
    _driver: Running,
}

thread_local! {
    static USES_FIREFOX: Cell<bool> = const { Cell::new(false) };
}

/// Runs `test` with Firefox as its browser.
pub fn in_firefox(test: fn()) {
    USES_FIREFOX.set(true);
    test();
    USES_FIREFOX.set(false);
}

/// The driver's command, and the capabilities to ask it for.
fn chromium(downloads: &Path) -> (Command, Value) {
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1280,900";
    let mut flags: Vec<&str> = flags.split_whitespace().collect();
    flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    let options = json!({ "args": flags, "prefs": { "download.default_directory": downloads } });
    (Command::new("chromedriver"), json!({ "goog:chromeOptions": options }))
}

fn firefox(downloads: &Path) -> (Command, Value) {
    let preferences = json!({
        // It resolves no name, so it can reach nothing but the tests' own servers.
        "network.dns.disabled": true,
        "network.proxy.type": 0,
        "network.trr.mode": 5,
        "network.captive-portal-service.enabled": false,
        "network.connectivity-service.enabled": false,
        "app.update.disabledForTesting": true,
        "app.normandy.enabled": false,
        "extensions.update.enabled": false,
        "media.gmp-manager.updateEnabled": false,
        "datareporting.policy.dataSubmissionEnabled": false,
        "dom.push.connection.enabled": false,
        "browser.download.folderList": 2,
        "browser.download.dir": downloads,
        "browser.download.alwaysOpenPanel": false,
    });
    let options = json!({ "args": ["-headless", "--width=1280", "--height=900"], "prefs": preferences });
    let mut driver = Command::new(fixture("../../target/tools/gecko/bin/geckodriver"));
    driver.arg(format!("--websocket-port={}", free_port()));
    (driver, json!({ "moz:firefoxOptions": options }))
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let (port, downloads) = (free_port(), tempfile::tempdir().unwrap());
        let (mut driver, options) =
            if USES_FIREFOX.get() { firefox(downloads.path()) } else { chromium(downloads.path()) };
        let driver = driver.arg(format!("--port={port}")).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let driver = Running(Some(driver.expect("the browser's driver is needed; scripts/test installs it")));
        eventually("the browser's driver", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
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
    fn act<T>(&self, locator: Locator, action: impl AsyncFn(Element) -> Result<T, CmdError>) -> T {
        self.until(&format!("{locator:?}"), || {
            runtime().block_on(async { action(self.client.find(locator).await?).await }).ok()
        })
    }

    /// A driver aims first and clicks later, and a result that arrives in between moves the page. Clicks that miss
    /// are therefore swallowed, and made again.
    #[track_caller]
    fn hit(&self, locator: Locator, clicks: impl AsyncFn(Element) -> Result<(), CmdError>) -> &Self {
        // The click that chooses an option goes to its list.
        const AIM: &str = "window.aim?.abort();
            const target = arguments[0].closest('select') ?? arguments[0], aim = window.aim = new AbortController();
            addEventListener('click', event => {
                aim.hasMissed ??= !target.contains(event.target);
                if (aim.hasMissed) { event.preventDefault(); event.stopImmediatePropagation(); }
            }, { capture: true, signal: aim.signal })";
        const HAS_MISSED: &str = "window.aim?.abort(); return window.aim?.hasMissed === true";
        let attempt = async || {
            let element = self.client.find(locator).await.ok()?;
            self.client.execute(AIM, vec![json!(element)]).await.ok()?;
            clicks(element).await.ok()?;
            // A page that has gone since was left by the click.
            let has_missed = self.client.execute(HAS_MISSED, Vec::new()).await.is_ok_and(|answer| answer == true);
            (!has_missed).then_some(self)
        };
        self.until(&format!("{locator:?}"), || runtime().block_on(attempt()))
    }

    /// The link, button, label or summary with this text.
    #[track_caller]
    pub fn click(&self, text: &str) -> &Self {
        let path = format!("//*[self::a or self::button or self::summary or self::label][normalize-space()={text:?}]");
        self.hit(Locator::XPath(&path), async |element| element.click().await)
    }

    #[track_caller]
    pub fn click_on(&self, selector: &str) -> &Self {
        self.hit(Locator::Css(selector), async |element| element.click().await)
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

    fn press(&self, key: Key) {
        let (down, up) = (KeyAction::Down { value: key.into() }, KeyAction::Up { value: key.into() });
        runtime().block_on(self.client.perform_actions(KeyActions::new("keys".into()).then(down).then(up))).unwrap()
    }

    pub fn press_tab(&self) {
        self.press(Key::Tab);
    }

    /// Presses Tab until the focus is on what has this text, and then Enter.
    #[track_caller]
    pub fn tab_to(&self, text: &str) -> &Self {
        self.until(text, || {
            self.press_tab();
            (self.script("return document.activeElement.innerText") == text).then(|| self.press(Key::Enter))
        });
        self
    }

    /// Presses the mouse in the middle of an element, and lets go this many pixels to the right.
    pub fn drag(&self, selector: &str, x: i32) -> &Self {
        self.act(Locator::Css(selector), async |element| {
            self.client.execute("arguments[0].scrollIntoView({ block: 'center' })", vec![json!(element)]).await?;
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
        // Firefox ignores the data that a script gives to the event's constructor.
        self.script(&format!(
            "const value = new DataTransfer(); value.setData('text/plain', {});
             const paste = new ClipboardEvent('paste', {{ bubbles: true }});
             document.body.dispatchEvent(Object.defineProperty(paste, 'clipboardData', {{ value }}))",
            json!(text)
        ));
        self
    }

    /// Runs `body` with `files` set to those at `paths`, which a script can get only through an input.
    fn with_files(&self, paths: &[String], body: &str) {
        self.script("document.body.insertAdjacentHTML('beforeend', '<input id=picked type=file multiple>')");
        self.type_in("#picked", &paths.join("\n"));
        self.script(&format!(
            "const input = document.getElementById('picked'), files = [...input.files]; input.remove();
             const drop = value => document.body.dispatchEvent(
                 Object.defineProperty(new DragEvent('drop', {{ bubbles: true, cancelable: true }}), 'dataTransfer', {{ value }}));
             {body}"
        ));
    }

    pub fn drop_files(&self, paths: &[String]) -> &Self {
        self.with_files(paths, "const all = new DataTransfer(); files.forEach(file => all.items.add(file)); drop(all)");
        self
    }

    pub fn drop_folder(&self, folder: &str) -> &Self {
        let (above, name) = folder.rsplit_once('/').unwrap();
        self.drop_entries(folder, above, &[format!("/{name}")])
    }

    /// Drops all that is in `folder` at once.
    pub fn drop_contents(&self, folder: &str) -> &Self {
        let names =
            Path::new(folder).read_dir().unwrap().map(|entry| format!("/{}", entry.unwrap().file_name().display()));
        self.drop_entries(folder, folder, &Vec::from_iter(names))
    }

    /// WebDriver cannot drag a folder in, so this builds the entries that a browser would give for the `dropped` paths.
    /// They count from `above`, and their files are in `folder`.
    fn drop_entries(&self, folder: &str, above: &str, dropped: &[String]) -> &Self {
        let (mut paths, mut folders) = (Vec::new(), vec![Path::new(folder).to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() { folders.push(path) } else { paths.push(path.display().to_string()) }
            }
        }
        let full_paths: Vec<&str> = paths.iter().map(|path| &path[above.len()..]).collect();
        let body = format!(
            "const paths = {}, entry = fullPath => {{
                 const file = files[paths.indexOf(fullPath)], depth = fullPath.split('/').length + 1;
                 const below = paths.filter(path => path.startsWith(fullPath + '/'));
                 const children = [...new Set(below.map(path => path.split('/', depth).join('/')))];
                 return {{ fullPath, name: fullPath.split('/').pop(), isFile: !!file, isDirectory: !file, file: done => done(file),
                     createReader: () => ({{ readEntries: done => done(children.splice(0, 3).map(entry)) }}) }};
             }};
             drop({{ items: {}.map(path => ({{ webkitGetAsEntry: () => entry(path) }})), files: null, getData: () => '' }})",
            json!(full_paths),
            json!(dropped)
        );
        self.with_files(&paths, &body);
        self
    }

    /// Waits until the verdict starts with `word`, and returns its colour: `good` is green.
    #[track_caller]
    pub fn verdict(&self, word: &str) -> String {
        let read = "const card = document.querySelector('[aria-label=Verdict]');
            return card && [card.querySelector('.badge').textContent.slice(2).toLowerCase(), [...card.classList].pop()]";
        self.until(&format!("the verdict {word}"), || {
            let found = self.script(read);
            (found[0] == word).then(|| found[1].as_str().unwrap().to_owned())
        })
    }

    #[track_caller]
    pub fn has_verdict(&self, word: &str) -> &Self {
        self.verdict(word);
        self
    }

    pub fn back(&self) -> &Self {
        runtime().block_on(self.client.back()).unwrap();
        self
    }

    #[track_caller]
    pub fn double_click(&self, text: &str) -> &Self {
        self.hit(Locator::XPath(&format!("//button[normalize-space()={text:?}]")), async |element| {
            let mut steps = MouseActions::new("mouse".into()).then(PointerAction::MoveToElement {
                element,
                duration: None,
                x: 0.0,
                y: 0.0,
            });
            for _ in 0..2 {
                steps = steps
                    .then(PointerAction::Down { button: MOUSE_BUTTON_LEFT })
                    .then(PointerAction::Up { button: MOUSE_BUTTON_LEFT });
            }
            self.client.perform_actions(steps).await
        })
    }

    /// Empties a field, and types `keys` there.
    #[track_caller]
    pub fn replace_in(&self, selector: &str, keys: &str) -> &Self {
        self.type_in(selector, "\u{e009}a\u{e000}\u{e003}").type_in(selector, keys)
    }

    /// Writes a PNG to the folder in `SHARDLENS_SCREENSHOTS`, if that is set.
    pub fn screenshot(&self, name: &str) -> &Self {
        if let Some(folder) = std::env::var_os("SHARDLENS_SCREENSHOTS") {
            let png = runtime().block_on(self.client.screenshot()).unwrap();
            std::fs::write(Path::new(&folder).join(format!("{name}.png")), png).unwrap();
        }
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
