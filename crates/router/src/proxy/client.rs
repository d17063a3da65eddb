//! A client's socket, which keeps its buffer small, and gives up on a client that does not read.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep, timeout};

const LINGER: Duration = Duration::from_secs(2);
/// hyper doubles a connection's buffer of 8 KiB whenever a read fills it, and keeps that through the whole stream.
const SMALL_READ_BYTES: usize = (8 << 10) - 1;

pub(super) struct Client {
    pub socket: TcpStream,
    patience: Duration,
    stall: Option<Pin<Box<Sleep>>>,
    /// Smaller reads cost CPU, so only for one that came when there were many.
    saves_memory: bool,
}

impl Client {
    pub(super) fn new(socket: TcpStream, patience: Duration, saves_memory: bool) -> Self {
        Self { socket, patience, stall: None, saves_memory }
    }

    fn watch(
        &mut self,
        context: &mut Context<'_>,
        written: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.stall = None;
            return written;
        }
        ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(self.patience))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

/// Closing on a client that is still sending would reset the connection, and it would never read why.
pub(super) async fn linger(socket: &mut TcpStream) -> io::Result<u64> {
    socket.shutdown().await?;
    timeout(LINGER, tokio::io::copy(socket, &mut tokio::io::sink())).await?
}

impl AsyncRead for Client {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.saves_memory {
            return Pin::new(&mut self.socket).poll_read(context, buffer);
        }
        // Not into `buffer`, which would have to be zeroed first, and so be resident in full.
        let mut space = [const { MaybeUninit::uninit() }; SMALL_READ_BYTES];
        let mut piece = ReadBuf::uninit(&mut space[..buffer.remaining().min(SMALL_READ_BYTES)]);
        ready!(Pin::new(&mut self.socket).poll_read(context, &mut piece))?;
        buffer.put_slice(piece.filled());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Client {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(context, bytes);
        self.watch(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        self.watch(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
