//! Takes connections, up to a limit, until the router closes.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::router::Router;

/// What each connection may hold for reading or for writing, and so also the largest head.
pub(crate) const READ_BUFFER_BYTES: usize = 64 << 10;
const BACKLOG: u32 = 4096;

pub(crate) fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let listener =
        listen().with_context(|| format!("cannot listen on {address}; choose another with {flag}"))?;
    tracing::info!(address = %listener.local_addr()?, flag, "listening");
    Ok(listener)
}

/// Tokens leave at once, and a peer whose machine has vanished is noticed within a minute.
pub(crate) fn tune(socket: &TcpStream) {
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(20)).with_interval(Duration::from_secs(4));
    _ = (socket.set_nodelay(true), SockRef::from(socket).set_tcp_keepalive(&probes));
}

/// `serve` is told whether the connection is past the limit, so that it can say so and close.
pub(crate) async fn accept<F: Future + Send + 'static>(
    router: Arc<Router>,
    listener: TcpListener,
    serve: impl Fn(Arc<Router>, TcpStream, bool) -> F,
) where
    F::Output: Send,
{
    let most = router.flags.max_connections as usize;
    while let Some(accepted) = router.closing.run_until_cancelled(listener.accept()).await {
        match accepted {
            // Even refusing takes memory.
            Ok(_) if router.connections.len() >= most + BACKLOG as usize => {}
            Ok((socket, _)) => {
                tune(&socket);
                router.connections.spawn(serve(router.clone(), socket, router.connections.len() >= most));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot take a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    std::future::pending().await
}

/// Runs a connection to its end. When the router closes, it is told to `finish` what it has begun.
pub(crate) async fn until_drained<C: Future>(router: &Router, connection: C, finish: impl Fn(Pin<&mut C>)) {
    let (mut connection, mut closing) =
        (std::pin::pin!(connection), std::pin::pin!(router.closing.cancelled()));
    let (mut is_registered, mut is_told) = (false, false);
    std::future::poll_fn(|context| {
        // A task's waker does not change, so this need not be polled at every turn.
        if (!std::mem::replace(&mut is_registered, true) || router.is_leaving())
            && !is_told
            && closing.as_mut().poll(context).is_ready()
        {
            is_told = true;
            finish(connection.as_mut());
        }
        if connection.as_mut().poll(context).is_ready() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
