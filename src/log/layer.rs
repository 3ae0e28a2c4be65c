//! Turning `tracing`'s events into lines.

use std::cell::Cell;
use std::fmt;
use std::mem::DropGuard;
use std::sync::OnceLock;
use std::time::SystemTime;

use indexmap::IndexMap;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::writer::Writer;
use super::{Line, Process, masks};
use crate::text::without_middle;
use crate::types::{RunId, SessionId};

/// The most bytes that are kept of a message or a field.
const MAX_TEXT: usize = 8_000;
/// The same at `trace`, where a field may be a whole request.
const MAX_TRACED_TEXT: usize = 256_000;

thread_local! {
    /// Set while this thread writes a line. Making the first mask runs code that may log too.
    static IS_WRITING: Cell<bool> = const { Cell::new(false) };
}

/// The `tracing` layer that writes relay's own events to the log.
pub struct LogLayer {
    process: Process,
    level: LevelFilter,
    writer: Writer,
    /// In a process that serves one run, the first run that a span has named.
    own_run: OnceLock<String>,
}

/// The fields of an event or a span, as text.
#[derive(Default)]
struct Fields(IndexMap<&'static str, String>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0.insert(field.name(), format!("{value:?}"));
    }
}

impl LogLayer {
    pub fn new(process: Process, level: LevelFilter, writer: Writer) -> Self {
        Self {
            process,
            level,
            writer,
            own_run: OnceLock::new(),
        }
    }

    /// A span counts at any level, since it says whose the lines within it are. Other crates are
    /// left out: an HTTP client logs headers.
    fn wants(&self, metadata: &Metadata<'_>) -> bool {
        let is_ours = metadata.target().split("::").next() == Some(env!("CARGO_CRATE_NAME"));
        is_ours && (metadata.is_span() || *metadata.level() <= self.level)
    }

    fn note_own_run(&self, span_fields: &Fields) {
        if self.process.serves_one_run
            && let Some(run) = span_fields.0.get("run")
        {
            self.own_run.get_or_init(|| run.clone());
        }
    }

    fn line(&self, level: Level, Fields(fields): Fields) -> Line {
        let at = SystemTime::now();
        let max_bytes = if level == Level::TRACE {
            MAX_TRACED_TEXT
        } else {
            MAX_TEXT
        };
        // The cut comes second, since the mask would not know half of a secret.
        let clean = |text: &str| without_middle(&masks::redact(text), max_bytes).0;
        let mut fields: IndexMap<_, _> = fields
            .into_iter()
            .map(|(name, text)| (name.to_owned(), clean(&text)))
            .collect();
        let run = fields
            .shift_remove("run")
            .or_else(|| self.own_run.get().cloned());
        Line {
            at,
            level: level.as_str().to_lowercase(),
            process: self.process.name.clone(),
            pid: std::process::id(),
            run: run.map(RunId::new),
            session: fields.shift_remove("session").map(SessionId::new),
            message: fields.shift_remove("message").unwrap_or_default(),
            fields,
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for LogLayer {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.wants(metadata) {
            Interest::always()
        } else {
            Interest::never()
        }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        self.wants(metadata)
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        self.note_own_run(&fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
            self.note_own_run(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if IS_WRITING.replace(true) {
            return;
        }
        let _writing = DropGuard::new((), |()| IS_WRITING.set(false));
        // From the outermost span inwards, so that the nearest value of a field wins.
        let mut fields = Fields::default();
        if let Some(spans) = context.event_scope(event) {
            for span in spans.from_root() {
                if let Some(Fields(of_span)) = span.extensions().get() {
                    fields.0.extend(of_span.clone());
                }
            }
        }
        event.record(&mut fields);
        // A log that cannot be written stops nothing, and there is nowhere to say so.
        let _ = self
            .writer
            .write(&self.line(*event.metadata().level(), fields));
    }
}
