//! Job arrays on a real Slurm: one node on loopback, of this test's own.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::manual::examples;
use crate::signatures::make_key;
use crate::support::browser::Browser;
use crate::support::server::Server;
use crate::support::{Ran, Running, Sandbox, binary, eventually, free_port};

/// Its daemons end when it is dropped.
struct Cluster {
    _daemons: Vec<Running>,
    sandbox: Sandbox,
}

impl Cluster {
    /// Its node has not declared its memory, so any `--mem` is too much.
    fn start() -> Self {
        Self::with_node("")
    }

    fn with_node(resources: &str) -> Self {
        let sandbox = Sandbox::new().with("PATH", &format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        let [host, user] = ["hostname -s", "id -un"].map(|line| sandbox.shell(line).stdout.trim().to_owned());
        let (dir, controller, node) = (sandbox.path("slurm"), free_port(), free_port());
        let settings = format!(
            "ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\nSlurmctldPort={controller}\nSlurmUser={user}\nSlurmdUser={user}\n\
             AuthInfo=socket={dir}/munge.sock,cred_expire=5\nCommunicationParameters=NoCtldInAddrAny,NoInAddrAny\n\
             StateSaveLocation={dir}\nSlurmdSpoolDir={dir}\nSlurmctldPidFile={dir}/ctld.pid\nSlurmdPidFile={dir}/d.pid\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\nKillWait=1\nSchedulerParameters=batch_sched_delay=0,sched_interval=1\n\
             SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\nReturnToService=2\nSlurmdParameters=config_overrides\n\
             NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port={node} CPUs=4 {resources}\nPartitionName=main Nodes=n1 Default=YES State=UP\n"
        );
        let configuration = sandbox.write("slurm/slurm.conf", settings);
        let sandbox = sandbox.with("SLURM_CONF", &configuration).with("SHARDLENS_SLURM_GRACE", "2");
        sandbox.shell(&format!("chmod 755 . slurm; mungekey -c -k {dir}/munge.key")).exits(0);
        let daemon = |line: &str| {
            Running(Some(
                sandbox
                    .program("sh")
                    .args(["-c", &format!("exec {line}")])
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap(),
            ))
        };
        let mut daemons = vec![daemon(&format!(
            "munged -F --force --key-file={dir}/munge.key --socket={dir}/munge.sock --pid-file={dir}/munge.pid --seed-file={dir}/munge.seed"
        ))];
        eventually("munge", || std::fs::metadata(format!("{dir}/munge.sock")).ok());
        daemons.extend([daemon("slurmctld -D"), daemon("slurmd -D -N n1")]);
        eventually("the node", || (sandbox.shell("sinfo -h -o %T").stdout.trim() == "idle").then_some(()));
        Self { _daemons: daemons, sandbox }
    }
}

/// The task of the only array that is still running, once the others have ended.
fn running_task(sandbox: &Sandbox) -> String {
    eventually("one task", || {
        Some(sandbox.shell("squeue -h -r -o %i").stdout.trim().to_owned())
            .filter(|tasks| !tasks.is_empty() && !tasks.contains('\n'))
    })
}

fn held_task(sandbox: &Sandbox) -> String {
    eventually("a held task", || Some(sandbox.shell("squeue -h -t PD -o %A").stdout).filter(|id| !id.is_empty()))
}

fn await_stage(sandbox: &Sandbox, stage: &str) {
    let now = || sandbox.json("jobs").0["jobs"][0]["progress"]["stage"].to_string();
    eventually(stage, || now().contains(stage).then_some(()));
}

/// Puts a script in place of one of Slurm's programs.
fn standing_in(sandbox: Sandbox, program: &str, script: &str) -> Sandbox {
    sandbox.write(&format!("bin/{program}"), format!("#!/bin/sh\n{script}\n"));
    sandbox.shell("chmod +x bin/*").exits(0);
    let path = format!("{}:{}", sandbox.path("bin"), std::env::var("PATH").unwrap());
    sandbox.with("PATH", &path)
}

#[test]
fn arrays_verify_scan_and_diff_as_one_machine_does() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    let sandbox = sandbox.with("HF_TOKEN", "hf_secret");
    sandbox.run("demo --no-serve --dir .").exits(0);
    for (command, list) in [
        ("verify conversion/nvfp4/conversion-report.json", "files"),
        ("scan conversion/nvfp4", "tensors"),
        ("diff merge/base merge/merged", "tensors"),
    ] {
        let on_cluster = sandbox
            .json(&format!(
                "{command} --slurm --tasks 3 --partition main --account lab --time 5 --sbatch=--comment=ours"
            ))
            .is("failed");
        assert_eq!(on_cluster.0[list], sandbox.json(command).0[list]);
    }
    sandbox.shell("squeue -h -r -t all -o '%k %a %l' | uniq -c").says("9 ours lab 5:00");
    assert_eq!(sandbox.shell("grep -rl hf_secret slurm state").stdout, "");

    let sums = sandbox.summed("odd", &[("$(touch x); 'a\" b", 9), ("*", 9)]);
    sandbox.serve("odd").report(json!({ "kind": "verify", "source": sums, "slurm": { "tasks": 2 } })).is("passed");
    sandbox
        .json(&format!("verify {sums} --slurm --partition absent"))
        .is("incomplete")
        .finds("unusable-input", "nvalid partition");

    let mut srun = sandbox.program("srun");
    srun.args([&binary(), "serve", "--port", "0"]);
    let server = Server::of(srun);
    assert_eq!(server.get("session").0, 200);
    sandbox.shell("scancel --signal=TERM $(squeue -h -o %i)").exits(0);
    server.process.wait().says(&format!("ssh -N -L {0}:127.0.0.1:{0} -J", server.url.port().unwrap()));
}

#[test]
fn the_guide_works_and_an_array_signs_as_one_machine_does() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    examples::follow(&sandbox, &examples::cluster_guide());

    make_key(&sandbox, "key", "P-256");
    sandbox.run("sign merge/base --private-key key.pem --slurm --tasks 2").exits(0);
    sandbox.json("verify merge/base --public-key key.pub").is("passed");
}

#[test]
fn tasks_may_be_detached_from_requeued_and_cancelled() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    let sandbox = sandbox.with_faulty_disk();
    let sums = sandbox.summed("m", &[("slow", 900_000), ("a", 2000), ("b", 1000)]);
    let verify = || {
        let running = sandbox.spawn(&format!("verify {sums} --slurm --tasks 2 --json"));
        sandbox.await_hung_read();
        (running, running_task(&sandbox))
    };

    let (running, task) = verify();
    sandbox.shell(&format!("scancel {task}")).exits(0);
    let answer = running.wait().answer().is("incomplete").finds("not-checked", "ended as CANCELLED");
    assert_eq!(answer.column("files", "status"), json!(["not-checked", "passed", "passed"]));

    // The rerun submits only what is left. It is detached from, and its task is requeued.
    let (id, running) = (sandbox.latest_job(), sandbox.spawn(&format!("verify {sums} --resume")));
    sandbox.await_hung_read();
    running.signal(Signal::INT);
    running.wait().exits(2).says(&format!("verify --resume {id}")).says(&format!("cancel {id}"));
    let task = running_task(&sandbox);
    sandbox.shell(&format!("scontrol requeue {task}")).exits(0);
    let following = sandbox.spawn(&format!("verify --resume {id} --json"));
    eventually("the requeue", || (sandbox.shell("squeue -h -o %T").stdout.trim() == "PENDING").then_some(()));
    // Slurm starts it again after `cred_expire`. Any sooner, its credential may still be revoked.
    sandbox.open_gate();
    assert_eq!(following.wait().answer().is("passed").finds("reused", "2 files").0["bytes_hashed"], 900_000);
    sandbox.shell("squeue -h -r -t all | wc -l").says("3");

    sandbox.write("gate", "");
    let (running, _) = verify();
    sandbox.run(&format!("cancel {}", sandbox.latest_job())).exits(0);
    running.wait().exits(2).says("cancelled");
    eventually("an empty queue", || sandbox.shell("squeue -h").stdout.is_empty().then_some(()));
}

#[test]
fn a_task_that_cannot_see_something_says_what() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    // Each is taken away while the task is held, which is how a node's own disk looks to another.
    for (hide, cause) in [
        ("m/a", "cannot see"),
        ("binary", "cannot run the binary"),
        ("state/jobs/*/slurm", "cannot see the state folder"),
    ] {
        let sums = sandbox.summed("m", &[("a", 10)]);
        sandbox.shell("cp $S binary").exits(0);
        let running = sandbox
            .program("./binary")
            .args(["verify", &sums, "--json", "--slurm", "--sbatch=--hold"])
            .spawn()
            .unwrap();
        let task = held_task(&sandbox);
        sandbox.shell(&format!("rm -r {hide}; scontrol release {task}")).exits(0);
        let path = sandbox.path(hide.split("/jobs").next().unwrap());
        Ran::from(running.wait_with_output().unwrap())
            .answer()
            .is("incomplete")
            .finds("not-checked", &format!("{cause} {path}"));
    }
}

#[test]
fn a_file_that_changes_while_nobody_follows_is_hashed_again() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    let sandbox = sandbox.with_faulty_disk();
    let sums = sandbox.summed("m", &[("slow", 900_000), ("a", 2000)]);
    let running = sandbox.spawn(&format!("verify {sums} --slurm --tasks 2"));
    sandbox.await_hung_read();
    running_task(&sandbox);
    running.signal(Signal::INT);
    running.wait().exits(2);
    sandbox.write("m/a", [0; 2000]);
    let following = sandbox.spawn(&format!("verify {sums} --resume --json"));
    await_stage(&sandbox, "Slurm job");
    sandbox.open_gate();
    assert_eq!(following.wait().answer().column("files", "status"), json!(["passed", "failed"]));
}

#[test]
fn a_file_that_is_rewritten_after_its_task_has_ended_does_not_pass() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    let sandbox = sandbox.with_faulty_disk();
    let sums = sandbox.summed("m", &[("slow", 900_000), ("a", 2000)]);
    let running = sandbox.spawn(&format!("verify {sums} --slurm --tasks 2 --json"));
    sandbox.await_hung_read();
    running_task(&sandbox);
    sandbox.write("m/a", [0; 2000]);
    sandbox.open_gate();
    let answer = running.wait().answer().is("incomplete").finds("not-checked", "changed during the job");
    assert_eq!(answer.column("files", "status"), json!(["passed", "not-checked"]));
}

#[test]
fn a_late_result_from_before_a_rewrite_is_not_believed() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    let sandbox = sandbox.with_faulty_disk();
    let sums = sandbox.summed("m", &[("slow", 900_000), ("a", 2000)]);
    let running = sandbox.spawn(&format!("verify {sums} --slurm --tasks 2"));
    sandbox.await_hung_read();
    running_task(&sandbox);
    running.signal(Signal::INT);
    running.wait().exits(2);

    // A network file system shows the result for `a` only after the job is resumed.
    let results = format!("state/jobs/{}/results", sandbox.latest_job());
    sandbox.shell(&format!("mkdir late; mv {results}/* late")).exits(0);
    sandbox.write("m/a", [0; 2000]);
    let following = sandbox.spawn(&format!("verify {sums} --resume --json"));
    await_stage(&sandbox, "Slurm job");
    sandbox.shell(&format!("mv late/* {results}")).exits(0);
    sandbox.open_gate();
    assert_eq!(following.wait().answer().column("files", "status"), json!(["passed", "failed"]));
}

#[test]
fn a_shard_that_is_replaced_during_a_scan_costs_only_its_tensors() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    sandbox.three_shards("m");
    let running = sandbox.spawn("scan m --json --slurm --sbatch=--hold");
    sandbox.shell(&format!("touch m/model-00002*; scontrol release {}", held_task(&sandbox))).exits(0);
    let answer =
        running.wait().answer().is("incomplete").finds("not-checked", "changed").finds("unfinished", "1 piece");
    assert_eq!(answer.list("tensors").iter().filter(|tensor| tensor["mean"].is_number()).count(), 2);
}

#[test]
fn results_may_come_late_and_a_task_may_vanish() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    let sandbox = standing_in(sandbox.with_faulty_disk(), "squeue", "echo >> asked");
    let verify = format!("verify {} --slurm --json", sandbox.summed("m", &[("slow", 1000)]));
    sandbox.run(&verify).answer().is("incomplete").finds("not-checked", "vanished from the queue");
    assert!(sandbox.read("asked").len() <= 3);

    let sandbox = sandbox.with("SHARDLENS_SLURM_GRACE", "100");
    let running = sandbox.spawn(&verify);
    await_stage(&sandbox, "waiting for late results");
    sandbox.open_gate();
    running.wait().answer().is("passed");
}

#[test]
fn a_cancel_during_submission_leaves_no_array_behind() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    let sbatch = sandbox.shell("command -v sbatch").stdout;
    let slowly = format!("{} \"$@\"; until ls state/jobs/*/cancel >&2; do sleep 0.1; done; sleep 2", sbatch.trim());
    let sandbox = standing_in(sandbox, "sbatch", &slowly);
    let running = sandbox.spawn(&format!("verify {} --slurm --sbatch=--hold", sandbox.summed("m", &[("a", 10)])));
    held_task(&sandbox);
    sandbox.run(&format!("cancel {}", sandbox.latest_job())).exits(0);
    running.wait().exits(2).says("cancelled");
    assert_eq!(sandbox.shell("squeue -h -t PD").stdout, "");
}

#[test]
fn the_viewer_submits_cancels_and_resumes() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    let sandbox = sandbox.with_faulty_disk();
    let server = sandbox.serve(&sandbox.summed("m", &[("slow", 1000)]));
    let browser = Browser::open(server.url.as_str());
    browser.click("Options").click("Run as a Slurm job array").type_in("input[name=partition]", "main\n");
    sandbox.await_hung_read();
    browser.shows("Slurm job").click("Cancel").shows("stopped: cancelled").click("Resume");
    sandbox.await_hung_read();
    sandbox.shell(&format!("scancel {}", running_task(&sandbox))).exits(0);
    browser.shows("ended as CANCELLED");
    sandbox.open_gate();
    browser.shows("left some work undone").click("Resume").shows("1 passed");
}

#[test]
fn an_array_takes_a_fingerprint_and_writes_a_receipt() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    sandbox.three_shards("m");
    for command in ["fingerprint m", "manifest m --tensors"] {
        let on_cluster = sandbox.json(&format!("{command} --slurm --tasks 2")).is("passed");
        assert_eq!(on_cluster.0["models"], sandbox.json(command).0["models"]);
    }
    sandbox.shell("squeue -h -r -t all | wc -l").says("4");
}

#[test]
fn an_array_hashes_and_scans_in_one_round() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    sandbox.three_shards("m");
    sandbox.shell("cd m && sha256sum *.safetensors *.json > SHA256SUMS").exits(0);
    let (on_cluster, here) = (sandbox.json("check m --slurm --tasks 2").is("passed"), sandbox.json("check m"));
    for field in ["tensors", "bytes_hashed", "coverage"] {
        assert_eq!(on_cluster.0[field], here.0[field]);
    }
    assert_eq!(sandbox.shell("squeue -h -r -t all | wc -l").stdout.trim(), "2");
}

#[test]
fn a_resumed_job_follows_the_array_of_its_second_round() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    sandbox.three_shards("m");
    sandbox.run("manifest m --tensors -o m/shardlens-manifest.json").exits(0);
    sandbox
        .shell("f=$(ls m/model-00002*); printf x | dd of=$f bs=1 seek=$(($(stat -c %s $f) - 4)) conv=notrunc")
        .exits(0);

    // The first round hashes files, and the second the tensors of the one that failed.
    let running = sandbox.spawn("verify m --slurm --sbatch=--hold");
    let first = held_task(&sandbox);
    sandbox.shell(&format!("scontrol release {first}")).exits(0);
    let second = eventually("a second array", || Some(held_task(&sandbox)).filter(|task| *task != first));
    running.signal(Signal::INT);
    running.wait().exits(2);

    let following = sandbox.spawn("verify m --resume --json");
    await_stage(&sandbox, "Slurm job");
    sandbox.shell(&format!("scontrol release {second}")).exits(0);
    assert_eq!(following.wait().answer().is("failed").list("damaged_tensors").len(), 1);
    assert_eq!(sandbox.shell("squeue -h -r -t all | wc -l").stdout.trim(), "2");
}

#[test]
fn a_task_asks_for_fitting_memory_and_the_user_hears_why_it_waits() {
    let Cluster { _daemons, sandbox } = Cluster::with_node("RealMemory=4000");
    sandbox.three_shards("m");
    let running = sandbox.spawn("scan m --slurm --sbatch=--hold");
    let task = held_task(&sandbox);
    sandbox.shell("squeue -h -o %m").says("768M");
    await_stage(&sandbox, "will never start as it is: JobHeld");
    sandbox.shell(&format!("scontrol release {task}")).exits(0);
    running.wait().exits(0).says("release or change it");
    // This cluster has no GPU to give.
    sandbox.json("scan m --slurm --device gpu").is("incomplete").finds("unusable-input", "sbatch failed");
}

#[test]
fn a_task_that_is_requeued_and_held_is_not_shown_as_merely_queued() {
    let Cluster { _daemons, sandbox } = Cluster::start();
    let sandbox = sandbox.with_faulty_disk();
    let running = sandbox.spawn(&format!("verify {} --slurm", sandbox.summed("m", &[("slow", 1000)])));
    sandbox.await_hung_read();
    let task = running_task(&sandbox);
    sandbox.shell(&format!("scontrol requeuehold State=SpecialExit {task}")).exits(0);
    await_stage(&sandbox, "will never start as it is: SPECIAL_EXIT");
    sandbox.open_gate();
    sandbox.shell(&format!("scontrol release {task}")).exits(0);
    running.wait().exits(0).says("(SPECIAL_EXIT); release or change it");
}

#[test]
fn sbatch_gets_the_token_and_the_task_does_not() {
    let Cluster { _daemons, sandbox } = Cluster::with_node("RealMemory=4000");
    let real = sandbox.shell("command -v sbatch").stdout.trim().to_owned();
    let (binary, task, seen) = (binary(), sandbox.path("task"), sandbox.path("seen"));
    sandbox.write("task", format!("#!/bin/sh\nenv > {seen}; exec {binary} \"$@\"\n"));
    sandbox.shell("chmod +x task").exits(0);
    // This cluster has no JWT plugin, so the stand-in hands the token on without showing it to Slurm.
    let script = format!(
        r#"echo "$SLURM_JWT $*" > asked; unset SLURM_JWT
        for word; do
            case $word in --export=ALL) word=$word,SLURM_JWT=jwt-secret ;; {binary}) word={task} ;; esac
            shift; set -- "$@" "$word"
        done
        exec {real} "$@""#
    );
    let sandbox = standing_in(sandbox, "sbatch", &script).with("SLURM_JWT", "jwt-secret");
    sandbox.json(&format!("verify {} --slurm", sandbox.summed("m", &[("a", 10)]))).is("passed");
    sandbox.shell("cat asked").says("jwt-secret").says("--export=ALL");
    // Slurm repeats the stand-in's own option in SLURM_EXPORT_ENV.
    let seen = sandbox.shell("grep -v ^SLURM_EXPORT_ENV= seen").says("SLURM_ARRAY_TASK_ID");
    assert!(!seen.stdout.contains("jwt-secret"), "{}", seen.stdout);
}
