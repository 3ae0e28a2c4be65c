//! What the two OpenAI dialects write in the same way.

use serde_json::{Value, json};

use super::{Object, kind, object, set, take, take_items, take_text, text};

/// What a message or a tool's result shows the model.
#[derive(Default)]
pub struct Content {
    pub text: String,
    /// The URL of each image, which may be a `data:` URL.
    pub images: Vec<String>,
    pub documents: Vec<String>,
}

impl Content {
    pub fn of(blocks: Vec<Value>) -> Self {
        let mut content = Self::default();
        for block in blocks {
            content.add(block);
        }
        content
    }

    /// Takes a tool's result. Neither dialect has a flag for a failed call, so the text says it.
    pub fn of_result(result: &mut Value) -> Self {
        let mut content = match take(result, "content") {
            Value::Array(blocks) => Self::of(blocks),
            Value::String(text) => Self {
                text,
                ..Self::default()
            },
            _ => Self::default(),
        };
        if result["is_error"] == true {
            content.text.insert_str(0, "Error: ");
        }
        content
    }

    pub fn add(&mut self, mut block: Value) {
        let source = &block["source"];
        let address = || match kind(source) {
            "url" => text(&source["url"]).to_owned(),
            _ => format!(
                "data:{};base64,{}",
                text(&source["media_type"]),
                text(&source["data"])
            ),
        };
        match (kind(&block), kind(source)) {
            ("image", _) => self.images.push(address()),
            ("document", "text") => self.add_text(text(&source["data"]).to_owned()),
            ("document", _) => self.documents.push(address()),
            _ => self.add_text(take_text(&mut block, "text")),
        }
    }

    pub fn add_text(&mut self, words: String) {
        if self.text.is_empty() {
            self.text = words;
        } else if !words.is_empty() {
            self.text.extend(["\n\n", &words]);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.images.is_empty() && self.documents.is_empty()
    }
}

/// A tool's name, description and parameters.
pub fn function(mut tool: Value) -> Value {
    let mut schema = match take(&mut tool, "input_schema") {
        Value::Object(schema) => schema,
        _ => Object::new(),
    };
    // Gemini refuses the first, and OpenAI an object with no `properties`.
    schema.shift_remove("$schema");
    schema.entry("type").or_insert(json!("object"));
    schema.entry("properties").or_insert(json!({}));
    let mut function = object([("name", take(&mut tool, "name"))]);
    set(&mut function, "description", take(&mut tool, "description"));
    function["parameters"] = schema.into();
    function
}

/// A body with the fields that both dialects have. `wrap` gives a function the dialect's envelope.
pub fn body(plain: &mut Value, wrap: fn(Value) -> Value) -> Value {
    let mut body = object([("model", take(plain, "model"))]);
    set(&mut body, "stream", take(plain, "stream"));
    // Claude Code spells out the default of 1, and reasoning models refuse the field.
    #[expect(clippy::float_cmp, reason = "the number was parsed, not computed")]
    if let Some(temperature) = plain["temperature"].as_f64()
        && temperature != 1.0
    {
        body["temperature"] = temperature.into();
    }
    set(&mut body, "top_p", take(plain, "top_p"));
    let tools = take_items(plain, "tools")
        .into_iter()
        .map(function)
        .map(wrap);
    set(&mut body, "tools", tools.collect());
    let choice = take(plain, "tool_choice");
    let chosen = match kind(&choice) {
        "any" => json!("required"),
        "none" => json!("none"),
        "tool" => wrap(json!({ "name": choice["name"] })),
        _ => Value::Null,
    };
    set(&mut body, "tool_choice", chosen);
    if choice["disable_parallel_tool_use"] == true {
        body["parallel_tool_calls"] = false.into();
    }
    body
}
