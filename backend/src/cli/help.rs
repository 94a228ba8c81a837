//! The list of commands in `--help`, grouped by what people want to do.

use clap::Command;

#[rustfmt::skip]
const GROUPS: [(&str, &[&str]); 6] = [
    ("Check one model", &["check", "peek", "verify", "scan"]),
    ("Compare two models", &["check-conversion", "check-merge", "diff"]),
    ("Look inside", &["serve", "demo", "show", "preview", "extract"]),
    ("Record digests", &["manifest", "sign", "fingerprint", "hash"]),
    ("Share results", &["share", "reports", "site"]),
    ("Manage jobs and this machine", &["jobs", "cancel", "gpu", "completions"]),
];

/// clap has headings only for options, so each group is rendered as the help of a command of its own.
pub fn with_groups(cli: Command) -> Command {
    let heading = *cli.get_styles().get_header();
    let mut groups = String::new();
    for (title, names) in GROUPS {
        let members = names
            .iter()
            .zip(0..)
            .filter_map(|(name, order)| Some(cli.find_subcommand(name)?.clone().display_order(order)));
        let mut group = Command::new("").subcommands(members).disable_help_subcommand(true);
        group = group.max_term_width(100).help_template("{subcommands}");
        groups += &format!("{heading}{title}:{heading:#}\n{}\n", group.render_help().ansi());
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}");
    cli.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{options}{{after-help}}"))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn each_command_is_in_one_group() {
        let cli = crate::cli::Cli::command();
        let mut shown: Vec<&str> =
            cli.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name()).collect();
        let mut grouped: Vec<&str> = super::GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
        shown.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(shown, grouped);
    }
}
