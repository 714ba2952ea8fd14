//! The host reaches the ports of a sandbox's own processes, and no others, with any number of connections.

use std::{error::Error, net::TcpListener};

use chital_sandbox::{BackendKind, ConnectError, Launcher, Layout, PROXY_PORT, Program, Sandbox, SandboxConfig};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const NAME: &str = "the_host_connects_to_a_sandboxs_own_ports";
/// Greets each client, and never closes a connection unless the client asks for its number of bytes.
const SERVER: &str = r#"
import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
server, kept, ballast = socket.create_server(("127.0.0.1", 0), backlog=512), [], b"x" * (32 << 20)
print("listening", flush=True)
while True:
    client = server.accept()[0]
    client.sendall(b"hello")
    if client.recv(1) == b"!":
        client.sendall(ballast[: 4 << 20])
        client.close()
    else:
        kept.append(client)
"#;

fn main() -> Result<(), Box<dyn Error>> {
    chital_sandbox::supervisor::take_over_if_asked();
    let is_filtered_out =
        std::env::args().nth(1).is_some_and(|first| !first.starts_with('-') && !NAME.contains(&first));
    let is_skipped = std::env::args().any(|argument| ["--ignored", "--list"].contains(&&*argument));
    if is_skipped || is_filtered_out || !cfg!(target_os = "linux") {
        return Ok(());
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(own_ports())?;
    println!("test {NAME} ... ok");
    Ok(())
}

async fn own_ports() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let config = SandboxConfig { backend: BackendKind::Local, allow_host_bash: true, ..Default::default() };
    let launcher = Launcher::choose(config, folder.path(), Vec::new()).await?;
    let sandbox = Sandbox::unguarded(launcher, Layout::bare(folder.path()));
    let foreign = TcpListener::bind("127.0.0.1:0")?;
    let foreign = foreign.local_addr()?.port();
    assert_eq!(sandbox.connect(foreign).await.err(), Some(ConnectError::NotRunning));
    assert_eq!((sandbox.status().await, sandbox.is_running()), (None, false));

    let job = sandbox.spawn(Program::new(&["python3", "-c", SERVER])).await?;
    job.printed("listening").await;
    let status = sandbox.status().await.ok_or("no status")?;
    let [port] = status.ports[..] else { panic!("{status:?}") };
    assert!(status.memory_bytes > 32 << 20, "{status:?}");
    assert_eq!(sandbox.connect(foreign).await.err(), Some(ConnectError::NothingListens(foreign)));
    assert_eq!(sandbox.connect(PROXY_PORT).await.err(), Some(ConnectError::Reserved(PROXY_PORT)));

    // These are more connections than yamux has streams, and the program closes none of them.
    let greet = async |_| {
        let (mut connection, mut greeting) = (sandbox.connect(port).await?, [0; 5]);
        connection.read_exact(&mut greeting).await?;
        assert_eq!(&greeting, b"hello");
        Ok::<_, Box<dyn Error>>(())
    };
    stream::iter(0..800).map(greet).buffer_unordered(800).try_collect::<()>().await?;

    let (mut connection, mut answer) = (sandbox.connect(port).await?, Vec::new());
    connection.write_all(b"!").await?;
    connection.read_to_end(&mut answer).await?;
    assert_eq!(answer.len(), 5 + (4 << 20));

    sandbox.stop().await;
    assert_eq!(sandbox.connect(port).await.err(), Some(ConnectError::NotRunning));
    Ok(())
}
