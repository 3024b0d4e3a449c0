package policy

import (
	"encoding/binary"

	"golang.org/x/crypto/cryptobyte"
)

// A record is type(1) version(2) length(2) and a body. The bodies of handshake
// records join up into messages, each type(1) length(3) and a body.
const (
	recordHeaderSize  = 5
	messageHeaderSize = 4

	recordChangeCipher = 20
	recordHandshake    = 22
	recordHeartbeat    = 24

	messageClientHello = 1
	// minHello is a version, a random and three empty lists.
	minHello = 2 + 32 + 1 + 2 + 1

	extensionServerName = 0
	nameTypeHost        = 0
)

func isRecordType(b byte) bool { return recordChangeCipher <= b && b <= recordHeartbeat }

// tlsScanner ignores record versions, and skips empty records, alerts and the
// like, because some servers do.
type tlsScanner struct {
	names
	header  []byte // of the current record
	left    int    // of its body
	message []byte // the first handshake message so far
	size    int    // of that message, once it is known to be a ClientHello
}

func (t *tlsScanner) feed(data []byte) Finding {
	for len(data) > 0 {
		if len(t.header) < recordHeaderSize {
			var full bool
			data, full = fill(&t.header, recordHeaderSize, data)
			if !isRecordType(t.header[0]) {
				return t.end()
			}
			if !full {
				break
			}
			t.left = int(binary.BigEndian.Uint16(t.header[3:]))
		}
		body := data[:min(t.left, len(data))]
		data, t.left = data[len(body):], t.left-len(body)
		if t.header[0] == recordHandshake {
			if finding := t.handshake(body); finding.Outcome != SniffPending {
				return finding
			}
		}
		if t.left == 0 {
			t.header = t.header[:0]
		}
	}
	return pending()
}

func (t *tlsScanner) handshake(data []byte) Finding {
	var full bool
	for t.size == 0 {
		if data, full = fill(&t.message, messageHeaderSize, data); !full {
			return pending()
		}
		header := binary.BigEndian.Uint32(t.message)
		switch length := int(header & 0xffffff); {
		case header == 0: // a HelloRequest, which a server may skip
			t.message = t.message[:0]
		case t.message[0] != messageClientHello || length < minHello:
			return other()
		case length > maxMessage:
			return malformed("the TLS hello is too large")
		default:
			t.size = messageHeaderSize + length
		}
	}
	if _, full = fill(&t.message, t.size, data); !full {
		return pending()
	}
	if !t.readHello(t.message[messageHeaderSize:]) {
		return malformed("the TLS hello is not well formed")
	}
	return t.finding()
}

// readHello follows RFC 8446 section 4.1.2 and RFC 6066 section 3.
func (t *tlsScanner) readHello(hello cryptobyte.String) bool {
	var skipped, extensions cryptobyte.String
	if !hello.Skip(2+32) || // version, random
		!hello.ReadUint8LengthPrefixed(&skipped) || // session
		!hello.ReadUint16LengthPrefixed(&skipped) || // cipher suites
		!hello.ReadUint8LengthPrefixed(&skipped) { // compression
		return false
	}
	if hello.Empty() {
		return true
	}
	if !hello.ReadUint16LengthPrefixed(&extensions) || !hello.Empty() {
		return false
	}
	for named := false; !extensions.Empty(); {
		var extension uint16
		var body, list, name cryptobyte.String
		if !extensions.ReadUint16(&extension) || !extensions.ReadUint16LengthPrefixed(&body) {
			return false
		}
		if extension != extensionServerName {
			continue
		}
		// Servers differ on which of two names counts, so there must be one.
		var nameType uint8
		if named || !body.ReadUint16LengthPrefixed(&list) || !body.Empty() ||
			!list.ReadUint8(&nameType) || nameType != nameTypeHost ||
			!list.ReadUint16LengthPrefixed(&name) || !list.Empty() {
			return false
		}
		named = true
		t.add(string(name))
	}
	return true
}

func (t *tlsScanner) end() Finding {
	if t.size == 0 {
		return other()
	}
	return malformed("the TLS hello breaks off")
}

func (t *tlsScanner) tooLong() Finding {
	return malformed("too many TLS records come before the hello ends")
}
