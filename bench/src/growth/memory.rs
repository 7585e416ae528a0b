//! Loads that would make a hub hold much memory.

use std::io::Write;
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};
use termlink_client::job::{Report, Status};
use termlink_client::protocol::frame::{CLIENT_ROUTE, KEY_HEADER, PROOF_HEADER};
use termlink_client::protocol::{PublicKey, SecretKey, statement};
use termlink_client::{Destination, Draft, JobStep, Topic, api};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, WebSocket};

use super::jobs::start_waiting_job;
use super::{Figure, Load, Store, concurrently, milliseconds_since, send_many};
use crate::Result;
use crate::servers::Server;

pub(super) const LOADS: &[Load] = &[
    Load {
        name: "memory-idle",
        counts: "idle connections that once moved 1 MB each way",
        size: 400,
        measure: |store, size| Box::pin(idle_connections(store, size)),
    },
    Load {
        name: "memory-frames",
        counts: "connections in the middle of a frame of 2 MB",
        size: 500,
        measure: |store, size| Box::pin(stalled_frames(store, size)),
    },
    Load {
        name: "memory-jobs",
        counts: "`list_jobs` of 6 MB on one connection",
        size: 400,
        measure: |store, size| Box::pin(large_job_lists(store, size)),
    },
    Load {
        name: "memory-thread",
        counts: "`read_thread` of 5,000 messages on one connection",
        size: 1000,
        measure: |store, size| Box::pin(long_thread_reads(store, size)),
    },
];

async fn idle_connections(store: &Store, connections: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    let hub = server.membership()?;

    let body = vec![b'x'; MB];
    let _idle = concurrently(connections, async |_| {
        let client = hub.connect().await?;
        let posted = client
            .post(Topic::lobby(), Draft::note(body.clone()))
            .await?;
        let read = api::Read {
            topic: Topic::lobby(),
            from: posted.offset,
            limit: Some(1),
            thread: None,
            wait: false,
        };
        client.call(read).await?;
        Ok(client)
    })
    .await?;

    tokio::time::sleep(SETTLING_TIME).await;
    Ok(vec![
        Figure::new("resident when idle, MB", server.memory_mb("VmRSS")?),
        Figure::new("peak, MB", server.memory_mb("VmHWM")?),
    ])
}

async fn stalled_frames(store: &Store, connections: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    let dialer = Dialer::new(&server).await?;

    let header = FrameHeader {
        opcode: OpCode::Data(Data::Binary),
        mask: Some([0; 4]),
        ..FrameHeader::default()
    };
    let mut half_frame = Vec::new();
    header.format(2 * MB as u64, &mut half_frame)?;
    half_frame.resize(MB, 0);

    let mut stalled = Vec::new();
    for _ in 0..connections {
        let mut tls = dialer.dial()?.into_inner();
        tls.sock.set_nonblocking(true)?;
        // This fails where the hub has stopped reading.
        let _ = tls.write_all(&half_frame);
        stalled.push(tls);
    }
    under_load(&server).await
}

async fn large_job_lists(store: &Store, requests: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    let hub = server.membership()?;
    let alice = hub.connect_as("alice".parse()?).await?;
    let bob = hub.connect_as("bob".parse()?).await?;

    let report = Report::new(Status::Completed, &"word ".repeat(12_000), Vec::new(), "")?;
    concurrently(100, async |number| {
        let id = start_waiting_job(&alice, "bob", number).await?;
        bob.jobs().step(id, JobStep::accept(), &()).await?;
        Ok(bob.jobs().step(id, JobStep::report(&report), &()).await?.id)
    })
    .await?;

    ask_many_times(&server, requests, json!({"op": "list_jobs"})).await
}

async fn long_thread_reads(store: &Store, requests: usize) -> Result<Vec<Figure>> {
    let server = store.start_hub(&[])?;
    let client = server.membership()?.connect().await?;

    let thread = "T-1".parse()?;
    let lobby = Destination::Topic {
        name: Topic::lobby(),
        create: false,
    };
    let draft = |_| Draft::note(vec![b'x'; 1000]).thread(&thread);
    send_many(&client, &lobby, 5000, draft).await?;

    let request = json!({"op": "read_thread", "thread": thread});
    ask_many_times(&server, requests, request).await
}

/// Sends `request` so many times on one connection, which reads a few replies and then stops.
async fn ask_many_times(server: &Server, count: usize, mut request: Value) -> Result<Vec<Figure>> {
    let mut socket = Dialer::new(server).await?.dial()?;
    for id in 1..=count {
        request["id"] = id.into();
        socket.write(request.to_string().into())?;
    }
    socket.flush()?;

    let mut replies = 0;
    while replies < count.min(REPLIES_READ) {
        let message = socket.read()?;
        if message.is_ping() {
            continue;
        }
        if message.len() < LEAST_REPLY_BYTES {
            return Err(format!("the hub answered {message}").into());
        }
        replies += 1;
    }
    under_load(server).await
}

/// The figures of a hub whose load is in place.
async fn under_load(server: &Server) -> Result<Vec<Figure>> {
    tokio::time::sleep(SETTLING_TIME).await;

    let start = Instant::now();
    let client = server.membership()?.connect().await?;
    client.post(Topic::lobby(), Draft::note("small")).await?;
    let post = milliseconds_since(start);

    Ok(vec![
        Figure::new("peak, MB", server.memory_mb("VmHWM")?),
        Figure::new("connecting and posting meanwhile, ms", post),
    ])
}

/// Opens connections that may misbehave as the client never does.
struct Dialer {
    port: u16,
    tls: Arc<ClientConfig>,
    hub: PublicKey,
    key: SecretKey,
}

impl Dialer {
    async fn new(server: &Server) -> Result<Self> {
        let membership = server.membership()?;
        let client = membership.connect().await?;
        let tail = client
            .topics()
            .tail_url(Topic::lobby(), None, SETTLING_TIME)
            .await?;
        let ca_file = tail.ca_file.ok_or("the hub has no authority of its own")?;

        Ok(Self {
            port: server.port,
            tls: trusting(&ca_file)?,
            hub: membership.profile.hub,
            key: membership.key(None)?,
        })
    }

    fn dial(&self) -> Result<WebSocket<StreamOwned<ClientConnection, TcpStream>>> {
        let mut tcp = TcpStream::connect(("127.0.0.1", self.port))?;
        tcp.set_read_timeout(Some(READ_LIMIT))?;
        let mut session = ClientConnection::new(self.tls.clone(), "127.0.0.1".try_into()?)?;
        session.complete_io(&mut tcp)?;

        let exporter = session.export_keying_material([0; 32], statement::EXPORTER_LABEL, None)?;
        let proof = self
            .key
            .sign(&statement::client_proof(&self.hub, &exporter));
        let url = format!("wss://127.0.0.1:{}{CLIENT_ROUTE}", self.port);
        let request = ClientRequestBuilder::new(url.parse()?)
            .with_header(KEY_HEADER, self.key.public().to_string())
            .with_header(PROOF_HEADER, proof.to_string());

        let (mut socket, _) = tungstenite::client(request, StreamOwned::new(session, tcp))?;
        let _greeting = socket.read()?;
        Ok(socket)
    }
}

fn trusting(ca_file: &Path) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(ca_file)?)?;

    #[allow(deprecated, reason = "ring is the only provider here")]
    let config = ClientConfig::builder()
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config))
}

const MB: usize = 1_000_000;
/// How long a hub is given to do all that a load asks of it.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const READ_LIMIT: Duration = Duration::from_secs(60);
const REPLIES_READ: usize = 20;
/// A shorter reply is an error, and not the list that the load asks for.
const LEAST_REPLY_BYTES: usize = 100_000;
