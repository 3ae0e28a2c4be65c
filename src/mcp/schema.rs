//! A tool's arguments: their schema, in the plainest form, and reading them with errors that say what to mend.

use rmcp::model::JsonObject;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::UserError;
use crate::text::one_line;

/// No `$ref` and no `null`, which some providers refuse, and nothing else that a model would pay for without use.
pub fn of<T: JsonSchema>() -> JsonObject {
    let settings = SchemaSettings::draft2020_12().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let schema = settings.with_transform(RecursiveTransform(simplify)).into_generator().into_root_schema_for::<T>();
    let mut fields = schema.as_object().cloned().unwrap_or_default();
    fields.retain(|name, _| name != "title" && name != "description");
    fields
}

fn simplify(schema: &mut Schema) {
    schema.remove("format");
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(only) = schema.get("type").and_then(|types| types.as_array()?.first()).cloned() {
        schema.insert("type".into(), only);
    }
}

pub fn read<T: DeserializeOwned>(mut arguments: JsonObject) -> Result<T, UserError> {
    // Gemini (0.72.0) adds this to every tool, for its own use, and passes it on.
    arguments.remove("wait_for_previous");
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let place = if error.path().iter().len() == 0 { "the arguments".into() } else { format!("`{}`", error.path()) };
        UserError::new(one_line(&format!("{place}: {}", error.inner()), 500)).hint("correct that, and call again")
    })
}
