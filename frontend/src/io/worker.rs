//! Hashing off the page's thread. A worker runs this same module, and takes one file at a time.

use futures::StreamExt;
use futures::channel::mpsc;
use gloo::events::EventListener;
use js_sys::Array;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardlens_shared::check::HashUnit;
use shardlens_shared::json;
use shardlens_shared::source::{Hashed, Location};
use shardlens_shared::work::{Advance, Unit};
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{DedicatedWorkerGlobalScope, EventTarget, File, MessageEvent, WorkerOptions, WorkerType};

use super::{Browser, describe, dropped};

#[derive(Serialize, Deserialize)]
enum Reply {
    Ready,
    Read(u64),
    Done(Result<Hashed, String>),
}

fn data(event: &web_sys::Event) -> JsValue {
    event.unchecked_ref::<MessageEvent>().data()
}

fn parse<T: DeserializeOwned>(json: &JsValue) -> Option<T> {
    json::read(json.as_string()?.as_bytes()).ok()
}

fn json(value: &impl Serialize) -> JsValue {
    serde_json::to_string(value).expect("plain data serialises").into()
}

/// The worker's side.
pub fn serve() {
    let reply =
        |reply: Reply| _ = js_sys::global().unchecked_into::<DedicatedWorkerGlobalScope>().post_message(&json(&reply));
    let listener = EventListener::new(js_sys::global().unchecked_ref::<EventTarget>(), "message", move |event| {
        let message = Array::from(&data(event));
        let Some(unit) = parse::<HashUnit>(&message.get(0)) else { return };
        if let (Location::Dropped(path), Ok(file)) = (&unit.at, message.get(1).dyn_into::<File>()) {
            dropped::add([(path.clone(), file)]);
        }
        wasm_bindgen_futures::spawn_local(async move {
            let browser = Browser::new(None, message.get(2).as_string().as_deref());
            let advance = |bytes| {
                reply(Reply::Read(bytes));
                true
            };
            let hashed = unit.run(&browser, &advance).await;
            reply(Reply::Done(hashed.map_err(|error| error.message)));
        });
    });
    listener.forget();
    reply(Reply::Ready);
}

/// The page's side. Dropping it ends the worker.
pub struct Worker {
    worker: web_sys::Worker,
    replies: mpsc::UnboundedReceiver<Option<Reply>>,
    _listeners: [EventListener; 2],
}

impl Worker {
    pub async fn start() -> Result<Self, String> {
        let options = WorkerOptions::new();
        options.set_type(WorkerType::Module);
        let worker = web_sys::Worker::new_with_options("boot.js", &options).map_err(|thrown| describe(&thrown))?;
        let (sender, replies) = mpsc::unbounded();
        let listen = |kind| {
            let sender = sender.clone();
            EventListener::new(&worker, kind, move |event| _ = sender.unbounded_send(parse(&data(event))))
        };
        let mut started = Self { _listeners: [listen("message"), listen("error")], worker, replies };
        started.reply().await.map(|_| started)
    }

    async fn reply(&mut self) -> Result<Reply, String> {
        self.replies.next().await.flatten().ok_or_else(|| "the browser's worker failed".to_owned())
    }

    pub async fn hash(&mut self, browser: &Browser, unit: &HashUnit, advance: Advance<'_>) -> Result<Hashed, String> {
        let file = if let Location::Dropped(path) = &unit.at { dropped::get(path) } else { None };
        let message = Array::of3(&json(unit), &file.into(), &browser.web.endpoint.as_str().into());
        self.worker.post_message(&message).map_err(|thrown| describe(&thrown))?;
        loop {
            match self.reply().await? {
                Reply::Ready => {}
                Reply::Read(bytes) => _ = advance(bytes),
                Reply::Done(result) => return result,
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.worker.terminate();
    }
}
