//! A TCP relay between a host and its hub, which can fail as networks do.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::{eventually, free_port};

pub(crate) struct Proxy {
    pub(crate) address: String,
    hub: String,
    state: Arc<State>,
    /// The thread that has the port. There is none while the proxy is cut.
    listening: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct State {
    down: AtomicBool,
    lose_replies: AtomicBool,
    /// For each of the next links, after how many bytes from the host it breaks.
    breaks: Mutex<Vec<usize>>,
    delay: Mutex<Duration>,
    links: Mutex<Vec<Arc<Link>>>,
}

struct Link {
    sockets: [TcpStream; 2],
    /// Whether the bytes vanish, for each direction.
    mute: [AtomicBool; 2],
    torn: AtomicBool,
    /// How many bytes it takes from the host.
    allowance: usize,
}

impl Proxy {
    /// A number of bytes that is more than a handshake or any small request takes.
    pub(crate) const LARGE: usize = 4096;

    pub(crate) fn to(hub: &str) -> Self {
        let proxy = Self {
            address: format!("127.0.0.1:{}", free_port()),
            hub: hub.to_owned(),
            state: Arc::default(),
            listening: Mutex::default(),
        };
        proxy.restore();
        proxy
    }

    /// Holds up all that is carried, in each direction, for at least this long.
    pub(crate) fn delay(&self, one_way: Duration) {
        *self.state.delay.lock().unwrap() = one_way;
    }

    /// Breaks all links, and refuses new ones until [`restore`](Self::restore).
    pub(crate) fn cut(&self) {
        self.state.down.store(true, SeqCst);
        if let Some(listening) = self.listening.lock().unwrap().take() {
            // This wakes the thread, which then closes the port.
            let _ = TcpStream::connect(&self.address);
            listening.join().unwrap();
        }

        for link in self.state.links.lock().unwrap().drain(..) {
            link.close();
        }
    }

    pub(crate) fn restore(&self) {
        let mut listening = self.listening.lock().unwrap();
        if listening.is_some() {
            return;
        }

        self.state.down.store(false, SeqCst);
        // A child that is just being started can have the old socket open for a moment.
        let mut listener = None;
        eventually("the proxy's port is free", || {
            listener = TcpListener::bind(&self.address).ok();
            listener.is_some()
        });
        let listener = listener.unwrap();

        let state = self.state.clone();
        let hub = self.hub.clone();
        *listening = Some(std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if state.down.load(SeqCst) {
                    return;
                }
                Link::start(client, &hub, &state);
            }
        }));
    }

    /// Each of the next links breaks when the host has sent more than so many bytes on it.
    pub(crate) fn break_next_links(&self, after_bytes: impl IntoIterator<Item = usize>) {
        *self.state.breaks.lock().unwrap() = after_bytes.into_iter().collect();
    }

    /// Each present link breaks halfway through the next bytes that it carries.
    pub(crate) fn tear(&self) {
        for link in self.state.links.lock().unwrap().iter() {
            link.torn.store(true, SeqCst);
        }
    }

    /// The present links carry nothing more, and do not end.
    pub(crate) fn stall(&self) {
        for link in self.state.links.lock().unwrap().iter() {
            link.mute[TO_HUB].store(true, SeqCst);
            link.mute[TO_HOST].store(true, SeqCst);
        }
    }

    /// The next link that carries a [large](Self::LARGE) request hears nothing from then on.
    pub(crate) fn lose_next_reply(&self) {
        self.state.lose_replies.store(true, SeqCst);
    }

    /// Lets nothing more come back from the hub on the links that are open.
    pub(crate) fn mute_hub(&self) {
        for link in self.state.links.lock().unwrap().iter() {
            link.mute[TO_HOST].store(true, SeqCst);
        }
    }
}

impl Link {
    /// Connects `client` to the hub, with a thread for each direction.
    fn start(client: TcpStream, hub: &str, state: &Arc<State>) {
        let Ok(server) = TcpStream::connect(hub) else {
            return;
        };
        let allowance = state.breaks.lock().unwrap().pop();
        let link = Arc::new(Self {
            sockets: [client, server],
            mute: Default::default(),
            torn: false.into(),
            allowance: allowance.unwrap_or(usize::MAX),
        });
        state.links.lock().unwrap().push(link.clone());

        for direction in [TO_HUB, TO_HOST] {
            let link = link.clone();
            let state = state.clone();
            std::thread::spawn(move || link.relay(direction, &state));
        }
    }

    fn relay(&self, direction: usize, state: &State) {
        let mut source = &self.sockets[direction];
        let mut sink = &self.sockets[1 - direction];
        let mut buffer = vec![0; 64 << 10];
        let mut total = 0;
        sink.set_nodelay(true).ok();

        while let Ok(count @ 1..) = source.read(&mut buffer) {
            if self.torn.load(SeqCst) {
                let _ = sink.write_all(&buffer[..count / 2]);
                break;
            }

            let delay = *state.delay.lock().unwrap();
            std::thread::sleep(delay);

            total += count;
            if direction == TO_HUB && total > self.allowance {
                break;
            }
            if direction == TO_HUB && total > Proxy::LARGE && state.lose_replies.swap(false, SeqCst)
            {
                self.mute[TO_HOST].store(true, SeqCst);
            }
            if !self.mute[direction].load(SeqCst) && sink.write_all(&buffer[..count]).is_err() {
                break;
            }
        }

        // A stalled link does not even carry the news of its end.
        if !self.mute[TO_HUB].load(SeqCst) {
            self.close();
        }
    }

    fn close(&self) {
        for socket in &self.sockets {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

// A direction is also the index of the socket that its bytes are read from.
const TO_HUB: usize = 0;
const TO_HOST: usize = 1;
