package upstream

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"

	"golang.org/x/net/proxy"

	"sandboxd/policy"
)

// The errors here continue a sentence that starts with the proxy. They quote
// none of its words, which could repeat the password.

// ErrDeclined is matched when the proxy has taken any login, and gives no tunnel.
var ErrDeclined = errors.New("answered")

// maxAnswer bounds the head of a proxy's answer.
const maxAnswer = 64 << 10

func (p *Proxy) askHTTP(conn net.Conn, target string) error {
	request := "CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\nUser-Agent: sandboxd\r\n"
	if p.server.User != "" {
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(p.server.User+":"+p.password)) + "\r\n"
	}
	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return errors.New("hung up")
	}
	answer := bufio.NewReader(unbuffered{io.LimitReader(conn, maxAnswer)})
	for {
		response, err := http.ReadResponse(answer, nil) //nolint:bodyclose // what follows is the tunnel
		switch {
		case err != nil:
			return errors.New("gave no HTTP answer; check the scheme in its URL")
		case response.StatusCode/100 == 1:
			continue
		case response.StatusCode/100 == 2:
			return nil
		case response.StatusCode == http.StatusProxyAuthRequired:
			return p.loginError(response.Header.Values("Proxy-Authenticate"))
		}
		return fmt.Errorf("%w %d %s", ErrDeclined, response.StatusCode, http.StatusText(response.StatusCode))
	}
}

// unbuffered keeps a buffered reader from taking the first bytes of the tunnel.
type unbuffered struct{ io.Reader }

func (u unbuffered) Read(p []byte) (int, error) { return u.Reader.Read(p[:min(1, len(p))]) }

func (p *Proxy) loginError(challenges []string) error {
	switch {
	case len(challenges) > 0 && !strings.Contains(strings.ToLower(strings.Join(challenges, " ")), "basic"):
		return errors.New("wants a login other than Basic, such as NTLM or Kerberos; point --via at a local helper such as cntlm or px")
	case p.server.User == "":
		return errors.New("wants a login; put USER@ in its URL and the password in " + policy.ProxyPassword)
	}
	return errors.New("refused the login; check the user in its URL, and " + policy.ProxyPassword)
}

// dialled hands package proxy the connection that is already there.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(string, string) (net.Conn, error) { return d.conn, nil }

func (p *Proxy) askSOCKS(conn net.Conn, target string) error {
	var login *proxy.Auth
	if p.server.User != "" {
		login = &proxy.Auth{User: p.server.User, Password: p.password}
	}
	client, err := proxy.SOCKS5("tcp", p.server.Address, login, dialled{conn})
	if err == nil {
		_, err = client.Dial("tcp", target)
	}
	op, ok := errors.AsType[*net.OpError](err)
	if !ok {
		return err
	}
	// The package has no error values, and puts this before each reply.
	reply, replied := strings.CutPrefix(op.Err.Error(), "unknown error ")
	switch {
	case replied && reply == "connection refused":
		return fmt.Errorf("answered: %w", syscall.ECONNREFUSED)
	case replied:
		return fmt.Errorf("%w: %s", ErrDeclined, reply)
	case strings.Contains(reply, "authentication"), strings.Contains(reply, "username/password"):
		return p.loginError(nil)
	}
	return errors.New("gave no SOCKS5 answer; check the scheme in its URL")
}
