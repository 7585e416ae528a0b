//! A TCP relay between a host and its hub, which can fail as networks do.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) struct Proxy {
    pub(crate) address: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    down: AtomicBool,
    lose_replies: AtomicBool,
    delay: Mutex<Duration>,
    links: Mutex<Vec<Arc<Link>>>,
}

struct Link {
    sockets: [TcpStream; 2],
    /// For each direction, towards the hub first: whether bytes vanish.
    mute: [AtomicBool; 2],
    torn: AtomicBool,
}

impl Proxy {
    /// More than a handshake or any small request takes.
    pub(crate) const LARGE: usize = 4096;

    pub(crate) fn to(hub: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            address: listener.local_addr().unwrap().to_string(),
            state: Arc::default(),
        };
        let (state, hub) = (proxy.state.clone(), hub.to_owned());
        std::thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .filter(|_| !state.down.load(SeqCst))
            {
                let Ok(server) = TcpStream::connect(&hub) else {
                    continue;
                };
                let link = Arc::new(Link {
                    sockets: [client, server],
                    mute: Default::default(),
                    torn: false.into(),
                });
                state.links.lock().unwrap().push(link.clone());
                for from in 0..2 {
                    let (link, state) = (link.clone(), state.clone());
                    std::thread::spawn(move || link.relay(from, &state));
                }
            }
        });
        proxy
    }

    /// Holds up all that is carried, in each direction, for at least this long.
    pub(crate) fn delay(&self, one_way: Duration) {
        *self.state.delay.lock().unwrap() = one_way;
    }

    /// Breaks all links, and refuses new ones until [`restore`](Self::restore).
    pub(crate) fn cut(&self) {
        self.state.down.store(true, SeqCst);
        self.state
            .links
            .lock()
            .unwrap()
            .drain(..)
            .for_each(|link| link.close());
    }

    pub(crate) fn restore(&self) {
        self.state.down.store(false, SeqCst);
    }

    /// Each present link breaks halfway through the next bytes that it carries.
    pub(crate) fn tear(&self) {
        self.state
            .links
            .lock()
            .unwrap()
            .iter()
            .for_each(|link| link.torn.store(true, SeqCst));
    }

    /// The present links carry nothing more, and do not end.
    pub(crate) fn stall(&self) {
        self.state
            .links
            .lock()
            .unwrap()
            .iter()
            .flat_map(|link| &link.mute)
            .for_each(|mute| mute.store(true, SeqCst));
    }

    /// The next link that carries a [large](Self::LARGE) request hears nothing from then on.
    pub(crate) fn lose_next_reply(&self) {
        self.state.lose_replies.store(true, SeqCst);
    }
}

impl Link {
    fn relay(&self, from: usize, state: &State) {
        let (mut source, mut sink) = (&self.sockets[from], &self.sockets[1 - from]);
        let (mut buffer, mut total) = (vec![0; 64 << 10], 0);
        sink.set_nodelay(true).ok();
        while let Ok(count @ 1..) = source.read(&mut buffer) {
            if self.torn.load(SeqCst) {
                let _ = sink.write_all(&buffer[..count / 2]);
                break;
            }
            let delay = *state.delay.lock().unwrap();
            std::thread::sleep(delay);
            total += count;
            if from == 0 && total > Proxy::LARGE && state.lose_replies.swap(false, SeqCst) {
                self.mute[1].store(true, SeqCst);
            }
            if !self.mute[from].load(SeqCst) && sink.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        // A stalled link does not even carry the news of its end.
        if !self.mute[0].load(SeqCst) {
            self.close();
        }
    }

    fn close(&self) {
        self.sockets
            .iter()
            .for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }
}
