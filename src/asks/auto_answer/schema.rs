//! The JSON Schemas of what a role takes and gives.

use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind;
use serde_json::Value;

use crate::text::one_line;

const MAX_FAULTS_SHOWN: usize = 5;

/// A JSON Schema that is known to be valid.
pub struct Schema {
    pub json: Value,
    validator: Validator,
}

impl Schema {
    /// An error says what is wrong with the schema.
    pub fn new(json: Value) -> Result<Self, String> {
        let validator = jsonschema::validator_for(&json).map_err(|error| match error.kind() {
            // The library is built with no way to fetch one.
            ValidationErrorKind::Referencing(_) => {
                "it has a `$ref` that is not within it, and relay fetches none".to_owned()
            }
            _ => format!(
                "it is no JSON Schema, at `{}`: {error}",
                error.instance_path()
            ),
        })?;
        Ok(Self { json, validator })
    }

    /// An error lists the first places at which the value does not fit.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let faults: Vec<_> = self
            .validator
            .iter_errors(value)
            .take(MAX_FAULTS_SHOWN)
            .map(|fault| one_line(&format!("at `{}`: {fault}", fault.instance_path()), 200))
            .collect();
        faults.is_empty().ok_or_else(|| faults.join("; "))
    }
}
