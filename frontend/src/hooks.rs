//! Work that takes a while, as hooks.

use std::ops::Deref;
use std::sync::Arc;

use futures::future::{FutureExt, LocalBoxFuture, abortable};
use wasm_bindgen_futures::spawn_local;
use yew::prelude::*;

/// A shared value that is compared by pointer, so that comparing properties with large data stays cheap.
/// It holds an `Arc`, which is what a shared bundle of results takes.
pub struct PtrRc<T>(Arc<T>);

impl<T> PtrRc<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> From<Arc<T>> for PtrRc<T> {
    fn from(shared: Arc<T>) -> Self {
        Self(shared)
    }
}

impl<T> From<PtrRc<T>> for Arc<T> {
    fn from(shared: PtrRc<T>) -> Self {
        shared.0
    }
}

impl<T> Clone for PtrRc<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> PartialEq for PtrRc<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Deref for PtrRc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The last value that a task reported.
pub struct TaskState<T> {
    /// It may come from the task for earlier inputs.
    pub latest: Option<T>,
    is_current: bool,
}

impl<T> TaskState<T> {
    /// `None` until the task for the current inputs has reported a value.
    pub fn current(self) -> Option<T> {
        self.latest.filter(|_| self.is_current)
    }

    pub fn is_pending(&self) -> bool {
        !self.is_current
    }
}

/// Runs `task` whenever `inputs` change, and drops it when they change again. It reports its
/// values through the callback.
#[hook]
pub fn use_task<I, T, F>(inputs: I, task: F) -> TaskState<T>
where
    I: Clone + PartialEq + 'static,
    T: Clone + 'static,
    F: AsyncFnOnce(I, Callback<T>) + 'static,
{
    let run = use_ptr_memo(inputs, I::clone);
    let state = use_state(|| None::<(PtrRc<I>, T)>);
    let setter = state.setter();
    use_effect_with(run.clone(), move |run| {
        let (run, inputs) = (run.clone(), (**run).clone());
        let tell = Callback::from(move |value| setter.set(Some((run.clone(), value))));
        let work: LocalBoxFuture<()> = async move { task(inputs, tell).await }.boxed_local();
        let (work, handle) = abortable(work);
        spawn_local(work.map(drop));
        move || handle.abort()
    });
    let is_current = state.as_ref().is_some_and(|(of, _)| *of == run);
    TaskState { latest: state.as_ref().map(|(_, value)| value.clone()), is_current }
}

/// The result of `load` for the current `inputs`.
#[hook]
pub fn use_loaded<I, T, F>(inputs: I, load: F) -> Option<T>
where
    I: Clone + PartialEq + 'static,
    T: Clone + 'static,
    F: AsyncFnOnce(I) -> T + 'static,
{
    use_task(inputs, async move |inputs, tell: Callback<T>| tell.emit(load(inputs).await)).current()
}

/// Like `use_memo`, with the result in a [`PtrRc`].
#[hook]
pub fn use_ptr_memo<I: PartialEq + 'static, T: 'static, F: FnOnce(&I) -> T>(inputs: I, compute: F) -> PtrRc<T> {
    (*use_memo(inputs, |inputs| PtrRc::new(compute(inputs)))).clone()
}

/// A callback that runs `action` in the background.
pub fn act<E: 'static>(action: impl AsyncFnOnce() + Clone + 'static) -> Callback<E> {
    Callback::from(move |_| {
        let action = action.clone();
        spawn_local(async move { action().await });
    })
}
