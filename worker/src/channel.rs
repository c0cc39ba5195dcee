//! The worker's end of the socket to the agent.

use std::{
    cell::{Cell, RefCell},
    io::{
        BufRead, BufReader, Write, {self},
    },
    os::{fd::AsFd, unix::net::UnixStream},
};

use benchfleet_worker_protocol::{Phase, StepFile, Subject, WorkerError, WorkerStep};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::{Serialize, de::DeserializeOwned};

pub struct AgentChannel {
    socket: RefCell<BufReader<UnixStream>>,
    step_file: StepFile,
    step_count: Cell<u64>,
}

impl AgentChannel {
    /// The socket is standard input, and the step file is standard output. What kernels print goes to standard error.
    pub fn from_standard_streams() -> io::Result<Self> {
        let socket = RefCell::new(BufReader::new(io::stdin().as_fd().try_clone_to_owned()?.into()));
        let step_file = StepFile(io::stdout().as_fd().try_clone_to_owned()?.into());
        nix::unistd::dup2_stdout(io::stderr())?;
        Ok(Self { socket, step_file, step_count: Cell::new(0) })
    }

    /// Returns the next request, or `None` if the agent has closed the socket.
    pub fn receive_request<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        let line = (&mut *self.socket.borrow_mut()).lines().next().transpose()?;
        Ok(line.map(|line| serde_json::from_str(&line)).transpose()?)
    }

    /// Returns whether the agent has closed the socket. The agent sends nothing while it waits for a response, so a
    /// readable socket means end of file.
    pub fn is_closed(&self) -> bool {
        let socket = self.socket.borrow();
        poll(&mut [PollFd::new(socket.get_ref().as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
    }

    pub fn send_response<T: Serialize>(&self, response: Result<T, WorkerError>) -> io::Result<()> {
        let mut line = serde_json::to_vec(&response)?;
        line.push(b'\n');
        self.socket.borrow_mut().get_mut().write_all(&line)
    }

    pub fn report_step(&self, subject: Subject, phase: Phase) {
        self.step_count.update(|count| count + 1);
        let step = WorkerStep { subject, phase, sequence_number: self.step_count.get() };
        self.step_file.write_step(step).expect("the agent has allocated the step file");
    }
}
