"""Senders of video for the tests: a named pipe, and HTTP and RTSP servers on the loopback address."""

import os
import re
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress

import av


@contextmanager
def pipe(path, data):
    os.mkfifo(path)

    def write():
        with suppress(BrokenPipeError), path.open("wb") as end:
            end.write(data)

    threading.Thread(target=write, daemon=True).start()
    yield path


@contextmanager
def server(*answers):
    """Connection n gets `answers[n](requests, send)`, and any later one nothing. Gives host:port and the requests."""
    waiting, seen = list(answers), []

    class Handler(socketserver.StreamRequestHandler):
        def requests(self):
            while request := b"".join(iter(lambda: self.rfile.readline().removeprefix(b"\r\n"), b"")).decode("latin1"):
                seen.append(request)
                yield request

        def handle(self):
            with suppress(OSError):
                if waiting:
                    waiting.pop(0)(self.requests(), self.wfile.write)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listening:
        listening.daemon_threads = True
        threading.Thread(target=listening.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{listening.server_address[1]}", seen
        finally:
            listening.shutdown()


def http(body=b"", status="200 OK", **headers):
    def answer(requests, send):
        next(requests)
        lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
        send(f"HTTP/1.1 {status}\r\nConnection: close\r\n{lines}\r\n".encode() + body)

    return answer


def rtsp(path):
    """Plays a small bare H.264 file without B-frames, as RTP within the connection, and hangs up."""
    sdp = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
    extras = {
        "DESCRIBE": f"Content-Type: application/sdp\r\nContent-Length: {len(sdp)}\r\n\r\n{sdp}",
        "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
    }

    def answer(requests, send):
        for request in requests:
            method, number = request.split()[0], re.search(r"CSeq: (\d+)", request)[1]
            send(f"RTSP/1.0 200 OK\r\nCSeq: {number}\r\n".encode() + extras.get(method, "\r\n").encode())
            if method == "PLAY":
                break
        with av.open(str(path)) as file:
            frames = [re.split(b"\0?\0\0\1", bytes(packet))[1:] for packet in file.demux() if packet.size]
        units = [(number, unit, unit is frame[-1]) for number, frame in enumerate(frames) for unit in frame]
        for count, (number, unit, last) in enumerate(units):
            packet = struct.pack(">BBHII", 0x80, 96 | last << 7, count, 3600 * (number + 1), 1) + unit
            send(struct.pack(">cBH", b"$", 0, len(packet)) + packet)

    return answer
