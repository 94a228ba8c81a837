//! Runs the `console` blocks of the README and the guides on the demo. In their output, `…` stands for any text.

use std::path::{Path, PathBuf};

use super::{files_in, in_checkout, read};
use crate::support::{Sandbox, binary};

/// Each command of a page, with what it is shown to print.
fn commands(page: &str) -> Vec<(&str, &str)> {
    let blocks = page.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
    let steps = blocks.flat_map(|block| block.split("\n$ ").skip(1));
    steps.map(|step| step.split_once('\n').unwrap_or((step, ""))).collect()
}

/// Where lines break depends on the length of the sandbox's path, so all white space counts as one space.
fn is_as_shown(printed: &str, shown: &str) -> bool {
    let [printed, shown] = [printed, shown].map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
    let pieces: Vec<&str> = shown.split('…').map(str::trim).collect();
    let [first, middle @ .., last] = &pieces[..] else { return printed == shown };
    let after = |rest, piece: &&str| str::split_once(rest, piece).map(|(_, rest)| rest);
    let rest = printed.strip_prefix(first).and_then(|rest| middle.iter().try_fold(rest, after));
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// Does what `page` tells its reader to do.
pub fn follow(sandbox: &Sandbox, page: &Path) {
    sandbox.run("demo --no-serve --dir .").exits(0);
    sandbox.link("bin/shardlens", &binary());
    let text = read(page);
    let commands = commands(&text);
    assert!(!commands.is_empty(), "{} has no example", page.display());
    for (command, shown) in commands {
        let ran = sandbox.shell(&format!("export PATH=$PWD/bin:$PATH COLUMNS=100; exec 2>&1; {command}"));
        assert!(is_as_shown(&ran.stdout, shown), "{}: `{command}` printed\n{}", page.display(), ran.stdout);
        assert_eq!(ran.code, i32::from(shown.contains("FAILED")), "{}: `{command}`", page.display());
    }
}

/// It needs Slurm, so the tests of that follow it.
pub fn cluster_guide() -> PathBuf {
    in_checkout("docs/guides/verify-on-a-cluster.md")
}

#[test]
fn the_readme_and_the_guides_show_what_their_commands_print() {
    let guides = files_in(&in_checkout("docs/guides"), "md").into_iter().filter(|guide| *guide != cluster_guide());
    guides.chain([in_checkout("README.md")]).for_each(|page| follow(&Sandbox::new(), &page));
}

#[test]
fn only_a_marked_gap_may_differ() {
    assert!(is_as_shown("a b\n  c d", "a … c d") && is_as_shown("", ""));
    for shown in ["a b c", "b …", "… c", "… c … b …", ""] {
        assert!(!is_as_shown("a b c d", shown), "{shown}");
    }
}
