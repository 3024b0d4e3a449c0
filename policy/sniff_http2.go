package policy

import (
	"encoding/binary"
	"strings"

	"golang.org/x/net/http2/hpack"
)

// After its first line, cleartext HTTP/2 sends the rest of a fixed preface and
// then frames, each length(3) type(1) flags(1) stream(4) and a payload. A
// request is a HEADERS frame and any CONTINUATIONs (RFC 9113).
const (
	prefaceRest     = "\r\nSM\r\n\r\n"
	frameHeaderSize = 9

	frameHeaders      = 1
	framePushPromise  = 5
	frameContinuation = 9

	flagEndHeaders = 0x04
	flagPadded     = 0x08
	flagPriority   = 0x20
	prioritySize   = 5
)

// http2Scanner reads the first request of a cleartext HTTP/2 connection.
type http2Scanner struct {
	names
	preface []byte
	header  []byte // of the current frame
	left    int    // of its payload
	payload []byte // kept only if the frame carries headers
	begun   bool   // the request has started
	block   []byte // its header block so far
}

func (h *http2Scanner) feed(data []byte) Finding {
	data, _ = fill(&h.preface, len(prefaceRest), data)
	if !strings.HasPrefix(prefaceRest, string(h.preface)) {
		return malformed("the HTTP/2 preface is wrong")
	}
	for len(data) > 0 {
		if len(h.header) < frameHeaderSize {
			var full bool
			if data, full = fill(&h.header, frameHeaderSize, data); !full {
				break
			}
			if h.beginFrame(); h.problem != "" {
				return h.finding()
			}
		}
		n := min(h.left, len(data))
		if h.begun {
			h.payload = append(h.payload, data[:n]...)
		}
		if data, h.left = data[n:], h.left-n; h.left > 0 {
			break
		}
		if h.begun && h.endFrame() {
			return h.finding()
		}
		h.header, h.payload = h.header[:0], h.payload[:0]
	}
	return pending()
}

func (h *http2Scanner) beginFrame() {
	h.left = int(binary.BigEndian.Uint32(h.header) >> 8)
	kind := h.header[3]
	if kind == framePushPromise || h.begun != (kind == frameContinuation) {
		h.fail("the HTTP/2 frames are out of order")
	}
	h.begun = h.begun || kind == frameHeaders
	if h.begun && len(h.block)+h.left > maxMessage {
		h.fail("the HTTP/2 headers are too large")
	}
}

// endFrame reports whether the request's headers are finished.
func (h *http2Scanner) endFrame() bool {
	kind, flags := h.header[3], h.header[4]
	start, end := 0, len(h.payload)
	if kind == frameHeaders && flags&flagPadded != 0 {
		if start++; end > 0 {
			end -= int(h.payload[0])
		}
	}
	if kind == frameHeaders && flags&flagPriority != 0 {
		start += prioritySize
	}
	if start > end {
		h.fail("the HTTP/2 frame is shorter than its padding")
		return true
	}
	h.block = append(h.block, h.payload[start:end]...)
	if flags&flagEndHeaders == 0 {
		return false
	}
	h.readBlock()
	return true
}

func (h *http2Scanner) readBlock() {
	const initialTableSize = 4096
	decoder := hpack.NewDecoder(initialTableSize, func(field hpack.HeaderField) {
		isHost := strings.EqualFold(field.Name, ":authority") || strings.EqualFold(field.Name, "host")
		if isHost && field.Value != "" && h.problem == "" {
			h.addAuthority(field.Value)
		}
	})
	// The server may have offered a larger table, in settings that we do not see.
	decoder.SetAllowedMaxDynamicTableSize(maxOpening)
	if _, err := decoder.Write(h.block); err != nil || decoder.Close() != nil {
		h.fail("the HTTP/2 headers cannot be decoded")
	}
}

func (h *http2Scanner) end() Finding {
	if h.begun {
		h.fail("the HTTP/2 headers break off")
	}
	return h.finding()
}
