// An agent's terminal. The messages are described in terminal.go.
"use strict";

const holder = document.getElementById("terminal");
const state = document.getElementById("terminal-state");
const say = (text) => (state.textContent = text);
const terminal = new Terminal({
  fontFamily: getComputedStyle(holder).fontFamily,
  fontSize: 13,
  scrollback: 5000,
  disableStdin: true,
  theme: { background: "#101416", foreground: "#dde4e7" },
});
const fit = new FitAddon.FitAddon();
terminal.loadAddon(fit);
terminal.open(holder);
// Output only draws: it sets no title, makes no link and never reaches the clipboard.
for (const command of [0, 1, 2, 8, 52]) terminal.parser.registerOscHandler(command, () => true);

let socket;
let next; // the number of the next byte of output, once there has been a screen
let failures = 0;

function send(kind, bytes) {
  if (socket.readyState !== WebSocket.OPEN) return;
  const message = new Uint8Array(1 + bytes.length);
  message[0] = kind.charCodeAt(0);
  message.set(bytes, 1);
  socket.send(message);
}

function type(bytes) {
  const most = 16384;
  for (let at = 0; at < bytes.length; at += most) send("I", bytes.subarray(at, at + most));
}

// The size is the machine's to set, since there may be other viewers.
function askForSize() {
  const size = fit.proposeDimensions();
  if (size && !terminal.options.disableStdin) send("R", [size.cols >> 8, size.cols, size.rows >> 8, size.rows]);
}

// A size takes effect after the output that came before it.
function resize(view, at) {
  terminal.write(new Uint8Array(), () => terminal.resize(view.getUint16(at), view.getUint16(at + 2)));
}

function connect() {
  const url = new URL(holder.dataset.socket, location.href.replace(/^http/, "ws"));
  url.search = new URLSearchParams({ ...fit.proposeDimensions(), ...(next !== undefined && { next }) });
  const mine = (socket = new WebSocket(url));
  let unreported = 0;
  let over = false;
  let why = "";

  function draw(bytes) {
    failures = 0;
    terminal.write(bytes, () => {
      unreported += bytes.length;
      if (unreported < 65536 || socket !== mine) return;
      send("A", [unreported >> 24, unreported >> 16, unreported >> 8, unreported]);
      unreported = 0;
    });
  }

  mine.binaryType = "arraybuffer";
  mine.onmessage = ({ data }) => {
    const view = new DataView(data);
    const body = new Uint8Array(data, 1);
    switch (String.fromCharCode(view.getUint8(0))) {
      case "J":
        terminal.options.disableStdin = body[0] === 1;
        say(body[0] ? "Connected. You can watch, but not type." : "Connected. Ctrl+Shift+V pastes, and Ctrl+] leaves the terminal.");
        if (next === undefined && !body[0]) terminal.focus();
        break;
      case "S":
        next = view.getBigUint64(1);
        resize(view, 9);
        draw(body.subarray(12));
        break;
      case "O":
        next += BigInt(body.length);
        draw(body);
        break;
      case "Z":
        failures = 0;
        resize(view, 1);
        break;
      case "N":
        say((why = new TextDecoder().decode(body)));
        break;
      case "X":
        over = true;
        say(`The agent has ended, with status ${body[0]}.`);
        break;
      case "F":
        over = true;
        holder.parentElement.hidden = next === undefined;
        state.className = "notice bad";
        say(new TextDecoder().decode(body));
    }
  };
  mine.onclose = () => {
    terminal.options.disableStdin = true;
    if (over) return;
    say(`Reconnecting; keys are not sent meanwhile. ${why}`);
    setTimeout(connect, Math.min(250 * 2 ** failures++, 4000));
  };
}

terminal.onData((text) => type(new TextEncoder().encode(text)));
terminal.onBinary((text) => type(Uint8Array.from(text, (c) => c.charCodeAt(0))));
// The terminal takes Tab and Escape, so the keyboard needs another way out.
terminal.attachCustomKeyEventHandler((event) => {
  const leaves = event.ctrlKey && event.key === "]";
  if (leaves) document.querySelector("nav [aria-current]").focus();
  return !leaves;
});
// With an escape in it, pasted text could end its own brackets and go on as keys.
holder.addEventListener("paste", (event) => {
  event.preventDefault();
  event.stopPropagation();
  terminal.paste(event.clipboardData.getData("text/plain").replaceAll("\x1b", ""));
}, { capture: true });
holder.addEventListener("focusin", askForSize);
say("Connecting…");
connect();
new ResizeObserver(askForSize).observe(holder);
