//! The routes of jobs.

use std::sync::Mutex;

use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use shardlens_engine::Job;
use shardlens_shared::api::{JobInfo, JobState, Request};
use shardlens_shared::report::Report;

use super::large::Encoded;
use super::{ApiError, Id, Server, ServerState, on_own_thread};

/// Jobs that may wait or run at once.
const CAPACITY: usize = 16;

/// How the server starts jobs.
pub struct JobSettings {
    /// From the command line only: a client must not choose what `sbatch` is told.
    sbatch_options: Vec<String>,
    /// Held from counting the active jobs until a new one is among them.
    admitting: Mutex<()>,
}

impl JobSettings {
    pub fn new(sbatch_options: Vec<String>) -> Self {
        Self { sbatch_options, admitting: Mutex::default() }
    }
}

pub async fn history(server: ServerState) -> Result<Json<Vec<JobInfo>>, ApiError> {
    on_own_thread(async move || Ok(Json(server.engine.jobs().iter().map(Job::info).collect()))).await
}

pub async fn submit(
    server: ServerState,
    request: Result<Json<Request>, JsonRejection>,
) -> Result<Json<JobInfo>, ApiError> {
    let Json(mut request) = request?;
    if let Some(slurm) = &mut request.slurm {
        slurm.sbatch.clone_from(&server.jobs.sbatch_options);
    }
    on_own_thread(async move || admit(&server, || server.engine.start(request))).await
}

pub async fn resume(server: ServerState, Path(Id { id }): Path<Id>) -> Result<Json<JobInfo>, ApiError> {
    on_own_thread(async move || {
        let job = find(&server, &id)?;
        admit(&server, || job.resume(job.request().clone()))
    })
    .await
}

pub async fn show(server: ServerState, Path(Id { id }): Path<Id>) -> Result<Encoded<JobInfo>, ApiError> {
    let finder = server.clone();
    let (job, report_version) = on_own_thread(async move || {
        let job = find(&finder, &id)?;
        let version = job.report_version().filter(|_| !job.state().is_active());
        Ok((job, version))
    })
    .await?;
    match report_version {
        Some(version) => server.large_answers.get(format!("{} {version}", job.id()), move || in_full(&job)).await,
        None => on_own_thread(async move || Encoded::new(&in_full(&job)?)).await,
    }
}

pub async fn changes(server: ServerState, Path(Id { id }): Path<Id>) -> Result<Json<Vec<String>>, ApiError> {
    on_own_thread(async move || Ok(Json(find(&server, &id)?.changed_files()))).await
}

pub async fn faults(server: ServerState, Path(Id { id }): Path<Id>) -> Result<Json<Option<Report>>, ApiError> {
    on_own_thread(async move || Ok(Json(find(&server, &id)?.faults_so_far()))).await
}

pub async fn cancel(server: ServerState, Path(Id { id }): Path<Id>) -> Result<Json<JobInfo>, ApiError> {
    on_own_thread(async move || {
        let job = find(&server, &id)?;
        job.cancel()?;
        in_full(&job).map(Json)
    })
    .await
}

fn find(server: &Server, id: &str) -> Result<Job, ApiError> {
    server.engine.job(id)?.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "this server has no such job"))
}

/// Calls `start` if there is room for another job.
fn admit(server: &Server, start: impl FnOnce() -> shardlens_engine::Result<Job>) -> Result<Json<JobInfo>, ApiError> {
    let _admitting = server.jobs.admitting.lock().expect("no holder panics");
    if server.engine.active_jobs().len() >= CAPACITY {
        let message = format!("{CAPACITY} jobs are waiting or running already; wait for one, or cancel one");
        return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
    }
    let mut info = start()?.info();
    // Even if it has ended already, the client learns that, with the report, by asking after it.
    info.state = JobState::Queued;
    Ok(Json(info))
}

/// The job with its task and report, once it has ended.
fn in_full(job: &Job) -> Result<JobInfo, ApiError> {
    let mut info = job.info();
    // A pasted manifest may be large, and a running job is asked after often.
    if !info.state.is_active() {
        info.task = Some(job.request().task.clone());
    }
    if matches!(info.state, JobState::Finished { .. }) {
        info.report = job.report()?;
    }
    Ok(info)
}
