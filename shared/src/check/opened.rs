//! A source read as far as its weights, which is where every check of values starts.

use super::SizeMeaning;
use super::verify;
use crate::checkpoint::{Input, Placement, Scope, Sighted, Subject, Survey};
use crate::finding::{Code, Finding, Status};
use crate::human;
use crate::quant::{Weight, Weights};
use crate::source::{Source, SourceError};

#[derive(Clone, Debug, PartialEq)]
pub struct Opened {
    pub subject: Subject,
    pub survey: Survey,
    pub weights: Weights,
}

impl Opened {
    /// `progress` is that of [`Survey::run`].
    pub async fn read(
        source: &dyn Source,
        input: &Input,
        placement: &Placement,
        progress: impl FnMut(&Sighted, usize, usize),
    ) -> Result<Self, SourceError> {
        Ok(Self::of(source, Subject::open(source, input, placement).await?, progress).await)
    }

    pub async fn of(source: &dyn Source, subject: Subject, progress: impl FnMut(&Sighted, usize, usize)) -> Self {
        let survey = Survey::run(source, &subject, Scope::Weights, progress).await;
        let weights = Weights::read(source, &subject, &survey).await;
        Self { subject, survey, weights }
    }

    /// The weight that `name` means. If it is absent, damage that may be why is told too.
    pub fn find(&self, name: &str) -> Result<&Weight, SourceError> {
        self.weights.find(name).map_err(|why| {
            let damage = self.judge().1.into_iter().find(|finding| finding.status() != Status::Passed);
            SourceError::other(damage.map_or(why.clone(), |damage| format!("{why}; and {}", damage.message)))
                .about(&self.subject.name)
        })
    }

    /// Each file's result, and all that headers and configs show.
    pub(super) fn judge(&self) -> (Vec<super::FileResult>, Vec<Finding>) {
        let (results, mut findings) =
            verify::judge(&self.subject, &self.survey, SizeMeaning::of(&self.subject, &self.survey), None);
        findings.extend(self.weights.findings.iter().cloned());
        findings.extend(self.unread(Status::of(&findings)));
        findings.sort_by_key(|finding| finding.severity);
        (results, findings)
    }

    /// Says which files have no header that we read. That is only a note if others have one.
    fn unread(&self, status: Status) -> Option<Finding> {
        let any_read = self.survey.files.iter().any(|file| file.header().is_some());
        let opaque = |file: &Sighted| {
            let inspection = file.inspection().filter(|found| found.header.is_none() && found.findings.is_empty())?;
            Some(format!("{} ({})", file.entry.name, inspection.format))
        };
        let opaque: Vec<String> = self.survey.files.iter().filter_map(opaque).collect();
        if opaque.is_empty() {
            let nothing = format!("{} has no safetensors, npy or GGUF file to read", self.subject.name);
            return (!any_read && status == Status::Passed).then(|| Finding::not_checked(nothing));
        }
        let message = format!(
            "tensors are not listed for {}: such files are recognised and hashed, never loaded",
            human::some(&opaque)
        );
        Some(if any_read { Finding::note(Code::NotChecked, message) } else { Finding::not_checked(message) })
    }
}
