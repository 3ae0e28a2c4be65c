//! OpenAI's Responses dialect, used without stored state. A reasoning item travels as its thought's
//! signature.

mod reply;
mod request;

pub use self::reply::ResponsesDecoder;
pub use self::request::write;
