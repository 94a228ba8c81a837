//! The tensors of a PEFT adapter against each other, and against its `adapter_config.json`.
//!
//! PEFT builds the layers that the config asks for, and then fills them. It stops at a tensor of another shape, but
//! passes over one for which it has no layer.

use super::mismatch::pointing_at;
use crate::human;
use crate::model::TensorRef;
use crate::model::adapter::{AdapterConfig, Contents, Lora, Method};
use crate::name::{Expert, Role, Wrapper, path};
use crate::verdict::{Code, Finding};

const ADVICE: &str = "use the config that was saved with them";

/// What is wrong with one module, or else what keeps it from being checked.
type Outcome = Result<Option<String>, String>;

/// `file` is the name of the `config`.
pub fn check(contents: &Contents, config: &AdapterConfig, file: &str) -> Vec<Finding> {
    let mut check = AdapterCheck { contents, config, file, findings: Vec::new() };
    match config.method {
        Method::Lora => {
            check.lone_factors();
            check.each_module(AdapterCheck::left_out, "would be passed over without an error");
            check.each_module(AdapterCheck::wrong_rank, "cannot be loaded");
            check.tokens();
        }
        Method::TrainableTokens => check.tokens(),
        Method::Other => check.note("its peft_type is neither LORA nor TRAINABLE_TOKENS"),
    }
    check.findings
}

struct AdapterCheck<'a> {
    contents: &'a Contents<'a>,
    config: &'a AdapterConfig,
    file: &'a str,
    findings: Vec<Finding>,
}

impl AdapterCheck<'_> {
    fn fail(&mut self, tensor: TensorRef, message: String) {
        self.findings.push(pointing_at(&tensor, Finding::error(Code::ConfigMismatch, message)));
    }

    fn note(&mut self, why: &str) {
        let message = format!("not all tensors are held against {}: {why}", self.file);
        let note = Finding::note(Code::NotChecked, message);
        if !self.findings.contains(&note) {
            self.findings.push(note);
        }
    }

    fn lone_factors(&mut self) {
        let mut lone = self.contents.loras.values().filter_map(Lora::lone_factor);
        let Some((first, absent)) = lone.next() else { return };
        let message = format!(
            "one of the two factors is absent for {}, such as {absent}; PEFT would leave it untrained, so save the \
             whole adapter again",
            human::count(lone.count() + 1, "module"),
        );
        self.fail(first, message);
    }

    /// One finding for all modules that break `rule`, which is given a module and the rows of its factor A. That has
    /// a row for each rank. B says less: it has fewer columns where it is block-diagonal, or a grouped convolution.
    fn each_module(&mut self, rule: fn(&Self, &str, u64) -> Outcome, consequence: &str) {
        let (mut wrong, mut doubt) = (Vec::new(), None);
        for (key, lora) in &self.contents.loras {
            let Some(a) = lora.a else { continue };
            match rule(self, Lora::configured_as(Lora::module(key)), a.shape.first().copied().unwrap_or(0)) {
                Ok(fault) => wrong.extend(fault.map(|fault| (a, fault))),
                Err(why) => doubt = doubt.or(Some(why)),
            }
        }
        if let Some(why) = doubt {
            self.note(&why);
        }
        if let Some((first, fault)) = wrong.first() {
            let (some, all) = (human::number(wrong.len() as u64), human::count(self.contents.loras.len(), "module"));
            self.fail(*first, format!("{} {fault}; {some} of {all} {consequence}, so {ADVICE}", self.file));
        }
    }

    fn left_out(&self, module: &str, _: u64) -> Outcome {
        let selection = &self.config.selection;
        let Some(setting) = selection.left_out_by(module)? else { return Ok(None) };
        if !self.parameters(module).is_empty() {
            return Ok(None);
        }
        // Some trainers take a target that is a mere wrapper to mean the layer within it.
        let role = Role::from_name(module);
        if !role.module.is_known_part() && selection.left_out_by(path::parent(module))?.is_none() {
            return Ok(None);
        }
        // PEFT adds a tied head by itself, and converts between targets for single and for stacked experts.
        let is_converted =
            role.expert == Expert::Stacked || role.is_routed_expert() && self.config.has_target_parameters();
        if role.is_head() && self.config.ties_head() {
            return Ok(None);
        } else if is_converted {
            return Err("its experts are not named as its targets are".to_owned());
        } else if self.has_other_names(role) && selection.depends_on_prefix() {
            return Err("the tensors are not named as PEFT names them".to_owned());
        }
        Ok(Some(format!("leaves out {module:?} by its {setting}, but the adapter has factors for it")))
    }

    /// Whether the name of a module with this `role` may not be the one that the config was matched against.
    fn has_other_names(&self, role: Role) -> bool {
        self.contents.has_foreign_names || role.wrapper > Some(Wrapper::Peft)
    }

    /// The targeted parameters that `module` may have. A linear layer has only its weight.
    fn parameters(&self, module: &str) -> Vec<String> {
        let mut parameters = self.config.parameters_of(module);
        if Role::from_name(module).module.is_known_part() {
            parameters.retain(|name| path::module(name) == module);
        }
        parameters
    }

    fn wrong_rank(&self, module: &str, rows: u64) -> Outcome {
        let is_stack = Role::from_name(module).expert == Expert::Stacked;
        let (selection, parameters) = (&self.config.selection, self.parameters(module));
        let is_named = selection.is_explicit() && selection.left_out_by(module) == Ok(None);
        let is_layer = !is_stack && (parameters.is_empty() || is_named);
        if is_layer {
            let rank = self.config.rank(module)?;
            return Ok((rows != rank.value).then(|| format!("gives {module:?} the rank {rank}, but it has {rows}")));
        }
        // The factors of a stack have a rank for each expert, and only the base tells how many those are.
        let ranks = parameters.iter().map(|name| self.config.rank(name)).collect::<Result<Vec<_>, _>>()?;
        let first = ranks.first().ok_or("its experts are not named as its targets are")?;
        let fits = ranks.iter().any(|rank| rows.is_multiple_of(rank.value));
        Ok((!fits)
            .then(|| format!("gives {:?} the rank {first}, but it has {rows}, no multiple of that", parameters[0])))
    }

    fn tokens(&mut self) {
        let (file, setting) = (self.file, self.config.token_setting());
        if self.config.trains_tokens() && self.contents.tokens.is_empty() {
            let message =
                format!("{file} has {setting}, but the adapter lacks their rows; save the whole adapter again");
            self.findings
                .push(Finding { file: Some(file.to_owned()), ..Finding::error(Code::ConfigMismatch, message) });
        }
        for (name, &tensor) in &self.contents.tokens {
            let (module, stored) = (path::module(name), tensor.shape.first().copied().unwrap_or(0));
            let listed = match self.config.token_rows(module) {
                Some(rows) => rows.len() as u64,
                None if self.config.trains_tokens() => {
                    // A head that is tied to the embedding may be saved with its rows, and no entry of its own.
                    if !Role::from_name(name).is_head() {
                        self.note(&format!("its {setting} is not understood for {module:?}"));
                    }
                    continue;
                }
                None => 0,
            };
            if listed != stored {
                let (listed, stored) = (human::count(listed, "token"), human::count(stored, "trained row"));
                self.fail(tensor, format!("{file} has {listed} in {setting}, but {module:?} has {stored}; {ADVICE}"));
            }
        }
    }
}
