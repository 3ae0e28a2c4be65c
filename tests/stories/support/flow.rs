//! A small repository with a failing test, and models that plan, implement and review its repair.

use serde_json::{Value, json};
use test_support::{Reply, Request};

use super::{World, claude};

pub const GOAL: &str = "Make the sum right";
pub const CHECK: &str = "sh test.sh";
/// The first try, which passes the test, and the fix.
pub const VERSIONS: [&str; 2] = ["echo 5", "echo $(($1 + $2))"];

impl World {
    /// `flow` is for that section of the config.
    pub fn for_flow(flow: &str) -> Self {
        let world = Self::new();
        world.write("project/sum.sh", "echo $(($1 - $2))\n");
        world.write(
            "project/test.sh",
            "echo left >left.log; echo \"got $(sh sum.sh 2 3)\"; [ \"$(sh sum.sh 2 3)\" = 5 ]\n",
        );
        world.make_repository();
        world.configure(&format!("flow: {{ allow: ['{CHECK}'], {flow} }}"));
        world.claude.script(every_stage);
        world.worker.script(every_stage);
        world
    }

    pub fn flow_status(&self) -> Value {
        self.relay(["flow", "status", "--json"]).success().json()
    }

    /// What the flow's branch changes.
    pub fn flow_diff(&self) -> String {
        self.sh(&format!(
            "git diff main {}",
            self.flow_status()["branch"].as_str().unwrap()
        ))
    }

    /// Each line of the report, as `stage model outcome`.
    pub fn flow_stages(&self) -> Vec<String> {
        let line = |stage: &Value| {
            ["stage", "model", "outcome"]
                .map(|field| stage[field].as_str().unwrap())
                .join(" ")
        };
        self.flow_status()["stages"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }
}

pub fn plan(complexity: &str) -> Value {
    let step = json!({ "change": "Add, do not subtract.", "files": ["sum.sh"], "symbols": [] });
    json!({ "complexity": complexity, "steps": [step], "verification": CHECK })
}

pub fn revise() -> Value {
    let finding = json!({ "location": "sum.sh:1", "failure": "1 and 1 give 5.", "expected": "2" });
    json!({ "verdict": "REVISE", "findings": [finding] })
}

pub fn approve() -> Value {
    json!({ "verdict": "APPROVE" })
}

pub fn answer(form: impl Into<Value>) -> Reply {
    let form = form.into();
    Reply::say(&format!("Here it is:\n```json\n{form}\n```"))
}

pub fn stage_of(request: &Request) -> &'static str {
    let marks = [
        ("You review a change", "review"),
        ("Fix what the review found", "fix"),
        ("You carry out a plan", "implement"),
        ("You plan a change", "plan"),
    ];
    marks
        .into_iter()
        .find(|(mark, _)| request.mentions(mark))
        .map_or("none", |(_, stage)| stage)
}

/// Goes by what is in the conversation, so that it plays the same after any interruption.
pub fn every_stage(request: &Request) -> Reply {
    match stage_of(request) {
        "plan" => answer(plan("STANDARD")),
        "review" => answer(if request.mentions(&format!("+{}", VERSIONS[1])) {
            approve()
        } else {
            revise()
        }),
        "fix" => implement(request, VERSIONS[1]),
        _ => implement(request, VERSIONS[0]),
    }
}

pub fn implement(request: &Request, line: &str) -> Reply {
    let newest = request
        .messages()
        .rev()
        .find(|message| message["role"] == "user")
        .unwrap()
        .to_string();
    if newest.contains("has been updated") {
        Reply::say("Changed sum.sh. All tests pass.")
    } else if newest.contains("tool_result") && !newest.contains("interrupted") {
        claude::write("sum.sh", line)
    } else {
        Reply::call("Read", json!({ "file_path": "sum.sh" }))
    }
}
