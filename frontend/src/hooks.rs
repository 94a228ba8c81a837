//! Work that takes a while, as hooks.

use std::ops::Deref;
use std::rc::Rc;

use futures::future::{FutureExt, LocalBoxFuture, abortable};
use wasm_bindgen_futures::spawn_local;
use yew::prelude::*;

/// Large data, which counts as equal only to itself, so that comparing properties stays cheap.
pub struct Big<T>(Rc<T>);

impl<T> Big<T> {
    pub fn new(value: T) -> Self {
        Self(Rc::new(value))
    }
}

impl<T> From<Rc<T>> for Big<T> {
    fn from(shared: Rc<T>) -> Self {
        Self(shared)
    }
}

impl<T> Clone for Big<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> PartialEq for Big<T> {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Deref for Big<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// What a task has told so far.
pub struct Told<T> {
    /// The last thing that it, or the task before it, told.
    pub latest: Option<T>,
    is_current: bool,
}

impl<T> Told<T> {
    /// `None` until the task for the current inputs has told something.
    pub fn current(self) -> Option<T> {
        self.latest.filter(|_| self.is_current)
    }

    pub fn is_pending(&self) -> bool {
        !self.is_current
    }
}

/// Runs `task` whenever `inputs` change, and drops it when they change again. It tells its
/// results through the callback.
#[hook]
pub fn use_task<I, T, F>(inputs: I, task: F) -> Told<T>
where
    I: Clone + PartialEq + 'static,
    T: Clone + 'static,
    F: AsyncFnOnce(I, Callback<T>) + 'static,
{
    let run = use_memo(inputs, I::clone);
    let told = use_state(|| None::<(Big<I>, T)>);
    let setter = told.setter();
    use_effect_with(Big::from(run.clone()), move |run| {
        let (run, inputs) = (run.clone(), (**run).clone());
        let tell = Callback::from(move |value| setter.set(Some((run.clone(), value))));
        let work: LocalBoxFuture<()> = async move { task(inputs, tell).await }.boxed_local();
        let (work, handle) = abortable(work);
        spawn_local(work.map(drop));
        move || handle.abort()
    });
    let is_current = told.as_ref().is_some_and(|(of, _)| *of == run.into());
    Told { latest: told.as_ref().map(|(_, value)| value.clone()), is_current }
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

/// `compute`, done again only when `inputs` change.
#[hook]
pub fn use_big<I: PartialEq + 'static, T: 'static, F: FnOnce(&I) -> T>(inputs: I, compute: F) -> Big<T> {
    use_memo(inputs, compute).into()
}

/// A callback that runs `action` in the background.
pub fn act<E: 'static>(action: impl AsyncFnOnce() + Clone + 'static) -> Callback<E> {
    Callback::from(move |_| {
        let action = action.clone();
        spawn_local(async move { action().await });
    })
}
