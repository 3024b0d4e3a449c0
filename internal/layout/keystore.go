package layout

import (
	"crypto/sha1"
	"encoding/binary"
	"encoding/pem"
	"strconv"
	"strings"
)

// A JKS keystore, which every Java reads whatever its default type, is a magic
// number, a version, a count, the entries and a digest.
const (
	keystoreStart = "\xfe\xed\xfe\xed\x00\x00\x00\x02"
	keystoreHead  = len(keystoreStart) + 4
	// keystoreSalt is the standard password, in UTF-16, and the format's constant.
	keystoreSalt = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"
)

// keystoreWith adds an authority to a keystore. One of another type is replaced
// by the system's roots, in PEM.
func keystoreWith(old, roots, authority []byte) []byte {
	store, count := append(make([]byte, 0, len(old)+2*len(authority)), keystoreStart+"\x00\x00\x00\x00"...), uint32(0)
	add := func(certificate []byte) {
		const trustedEntry = 2
		text := func(s string) { store = append(binary.BigEndian.AppendUint16(store, uint16(len(s))), s...) }
		count++
		store = binary.BigEndian.AppendUint32(store, trustedEntry)
		text("sandboxd-" + strconv.Itoa(int(count)))
		store = binary.BigEndian.AppendUint64(store, 0) // when it was added
		text("X.509")
		store = append(binary.BigEndian.AppendUint32(store, uint32(len(certificate))), certificate...)
	}
	if len(old) >= keystoreHead+sha1.Size && strings.HasPrefix(string(old[:keystoreHead]), keystoreStart) {
		store, count = append(store, old[keystoreHead:len(old)-sha1.Size]...), binary.BigEndian.Uint32(old[len(keystoreStart):])
	} else {
		for block, rest := pem.Decode(roots); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" {
				add(block.Bytes)
			}
		}
	}
	add(authority)
	binary.BigEndian.PutUint32(store[len(keystoreStart):], count)
	digest := sha1.New()
	digest.Write([]byte(keystoreSalt))
	digest.Write(store)
	return digest.Sum(store)
}
