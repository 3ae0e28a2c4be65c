//! The mock server's replies, for this crate's unit tests.
//!
//! `test-support` links a second copy of this crate, whose `Api` is another type.

use serde_json::Value;

use crate::config::Api;

/// Writes a scripted message in a dialect.
pub struct Reply;

impl Reply {
    pub fn whole_in(api: Api, message: &Value) -> Value {
        test_support::Reply::whole_in(converted(api), message)
    }

    pub fn events_in(api: Api, message: &Value) -> Vec<Value> {
        test_support::Reply::events_in(converted(api), message)
    }
}

fn converted(api: Api) -> test_support::Api {
    test_support::Api::of_path(api.path()).unwrap()
}
