//! What `fingerprint` found, tensor by tensor.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::human;
use crate::manifest::native;
use crate::receipt::Receipt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FingerprintDetails {
    pub source: String,
    #[serde(flatten)]
    pub receipt: Receipt,
    /// Those that the request asked to have hashed whole, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<native::File>,
}

impl FingerprintDetails {
    pub(super) fn summary(&self) -> String {
        let Receipt { fingerprint, models, .. } = &self.receipt;
        let tensors = human::count(self.receipt.tensors().count(), "tensor");
        let whole = models.iter().filter(|model| model.fingerprint.is_some()).count();
        match fingerprint {
            Some(fingerprint) if models.len() == 1 => format!("The fingerprint of its {tensors} is {fingerprint}."),
            Some(fingerprint) => {
                format!("Its {} all have the fingerprint {fingerprint}.", human::count(whole, "model"))
            }
            None if models.is_empty() && !self.files.is_empty() => {
                format!("{} hashed.", human::count(self.files.len(), "file"))
            }
            None if whole == 0 => "There is no fingerprint, as no model was read whole.".to_owned(),
            None => format!("{whole} of {} have a fingerprint ({tensors}).", human::count(models.len(), "model")),
        }
    }
}
