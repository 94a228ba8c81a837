//! Work that outlives the page that started it.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use futures::future::{AbortHandle, FutureExt, abortable};
use shardlens_shared::api::Progress;
use shardlens_shared::source::SourceError;
use wasm_bindgen_futures::spawn_local;
use yew::Callback;

#[derive(Clone, Default, PartialEq)]
pub enum Activity {
    /// It was never started.
    #[default]
    Idle,
    Running(Progress),
    Done,
    Cancelled,
    Failed(SourceError),
}

/// What a task shares with its running work, whatever the type of its result.
struct Control {
    activity: RefCell<Activity>,
    abort: RefCell<Option<AbortHandle>>,
    /// Tells the pages to draw again.
    changed: Callback<()>,
}

impl Control {
    fn set(&self, activity: Activity) {
        self.activity.replace(activity);
        self.changed.emit(());
    }

    fn stop(&self) {
        if let Some(abort) = self.abort.take() {
            abort.abort();
        }
    }
}

/// Lets running work say how far it has come.
pub struct Reporter(Weak<Control>);

impl Reporter {
    pub fn report(&self, progress: Progress) {
        if let Some(control) = self.0.upgrade() {
            control.set(Activity::Running(progress));
        }
    }
}

/// One piece of work and its latest result. A result stays until a later run has a new one, so a
/// run that fails loses nothing. Dropping the task ends its work.
pub struct Task<T> {
    control: Rc<Control>,
    result: Rc<RefCell<Option<T>>>,
}

impl<T: Clone + 'static> Task<T> {
    pub fn new(changed: Callback<()>) -> Self {
        let control = Control { activity: RefCell::default(), abort: RefCell::default(), changed };
        Self { control: control.into(), result: Rc::default() }
    }

    pub fn activity(&self) -> Activity {
        self.control.activity.borrow().clone()
    }

    pub fn is_idle(&self) -> bool {
        *self.control.activity.borrow() == Activity::Idle
    }

    pub fn is_running(&self) -> bool {
        matches!(*self.control.activity.borrow(), Activity::Running(_))
    }

    pub fn result(&self) -> Option<T> {
        self.result.borrow().clone()
    }

    pub fn set_result(&self, result: Option<T>) {
        self.result.replace(result);
        self.control.changed.emit(());
    }

    /// Runs `work` in place of any that is running. `stage` says what it begins with.
    pub fn start(&self, stage: &str, work: impl AsyncFnOnce(Reporter) -> Result<T, SourceError> + 'static) {
        let (control, result) = (Rc::downgrade(&self.control), self.result.clone());
        let run = async move {
            let outcome = work(Reporter(control.clone())).await;
            let activity = match &outcome {
                Ok(_) => Activity::Done,
                Err(error) if *error == SourceError::cancelled() => Activity::Cancelled,
                Err(error) => Activity::Failed(error.clone()),
            };
            if let Ok(value) = outcome {
                result.replace(Some(value));
            }
            if let Some(control) = control.upgrade() {
                control.set(activity);
            }
        };
        let (run, abort) = abortable(run.boxed_local());
        self.control.stop();
        self.control.abort.replace(Some(abort));
        self.control.set(Activity::Running(Progress::new(stage, "", 0)));
        spawn_local(run.map(drop));
    }

    pub fn cancel(&self) {
        self.control.stop();
        self.control.set(Activity::Cancelled);
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.control.stop();
    }
}
