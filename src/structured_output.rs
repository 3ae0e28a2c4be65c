//! JSON that a model writes: its schema in the plainest form, finding it in a reply, and saying
//! what is wrong with it.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::text::one_line;

/// The schema of a type.
///
/// It has no `$ref` and no `null`, which some providers refuse, and nothing else that a model would
/// pay for without use.
pub fn of<T: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let schema = settings
        .with_transform(RecursiveTransform(simplify))
        .into_generator()
        .into_root_schema_for::<T>();
    let mut fields = schema.as_object().cloned().unwrap_or_default();
    fields.retain(|name, _| name != "title" && name != "description");
    fields
}

fn simplify(schema: &mut Schema) {
    schema.remove("format");
    schema.remove("default");
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(only) = schema
        .get("type")
        .and_then(|types| types.as_array()?.first())
        .cloned()
    {
        schema.insert("type".into(), only);
    }
}

/// The last JSON object in a text, whatever words or fences are around it.
pub fn json_in(text: &str) -> Option<Value> {
    let mut rest = text;
    let mut last = None;
    while let Some(start) = rest.find('{') {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let length = match values.next() {
            Some(Ok(value)) => {
                last = Some(value);
                values.byte_offset()
            }
            // An object that was cut off is no reason to take one inside it.
            Some(Err(error)) if error.is_eof() => break,
            _ => 1,
        };
        rest = &rest[start + length..];
    }
    last
}

/// Reads a model's JSON as a type. The error names the field that is wrong.
pub fn read<T: DeserializeOwned>(json: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let place = if error.path().iter().len() == 0 {
            String::new()
        } else {
            format!("`{}`: ", error.path())
        };
        one_line(&format!("{place}{}", error.inner()), 500)
    })
}
