//! An HTTP server on loopback, with a thread of its own.

use std::future::IntoFuture;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::Result;
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::serve::ListenerExt;
use tokio::sync::oneshot;

/// A server that answers for as long as this handle lives, even while its owner blocks.
pub struct LoopbackServer {
    pub url: String,
    _stop_on_drop: oneshot::Sender<()>,
}

impl LoopbackServer {
    pub fn start(routes: Router) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let service = routes
            .layer(DefaultBodyLimit::disable())
            .into_make_service_with_connect_info::<SocketAddr>();
        runtime.spawn(axum::serve(listener, service).into_future());

        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            let _ = runtime.block_on(stopped);
            // A script may still be blocking.
            runtime.shutdown_background();
        });
        Ok(Self {
            url,
            _stop_on_drop: stop,
        })
    }
}
