package hub

import (
	"context"
	"crypto"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"sandboxd/internal/hub/store"
	"sandboxd/internal/hubapi"
)

const tokenLifetime = 60 * time.Second

// claims is the content of an identity token.
type claims struct {
	jwt.Claims
	Agent     string `json:"agent,omitempty"`
	Machine   string `json:"machine"`
	MachineID string `json:"machine_id"`
	Workspace string `json:"workspace"`
	Service   string `json:"service"`
}

// audience tells apart the services that two workspaces call by one name.
// A bare name means the default workspace.
func audience(workspace, service string) jwt.Audience {
	if workspace == hubapi.DefaultWorkspace {
		return jwt.Audience{service, workspace + "/" + service}
	}
	return jwt.Audience{workspace + "/" + service}
}

func (h *Hub) tokenKey() (jose.JSONWebKey, error) {
	key := jose.JSONWebKey{Key: h.self.TokenKey, Algorithm: string(jose.EdDSA), Use: "sig"}
	public := key.Public()
	thumbprint, err := public.Thumbprint(crypto.SHA256)
	key.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
	return key, err
}

// token signs what a machine says of its agent. The rest is the hub's own knowledge.
func (h *Hub) token(ctx context.Context, actor store.Actor, req hubapi.TokenRequest) (string, error) {
	if err := hubapi.CheckAgent(req.Agent); err != nil {
		return "", err
	}
	machine, err := h.store.Credential(ctx, actor.Machine)
	if err != nil {
		return "", err
	}
	service, err := h.store.ServiceName(ctx, machine.Workspace, req.Service)
	if err != nil {
		return "", err
	}
	key, err := h.tokenKey()
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, (&jose.SignerOptions{}).WithType("JWT"))
	if err != nil {
		return "", err
	}
	subject, now := machine.Machine, h.now()
	if req.Agent != "" {
		subject = req.Agent + "@" + subject
	}
	return jwt.Signed(signer).Claims(claims{
		Claims: jwt.Claims{
			Issuer: h.self.Address.URL, Subject: subject, Audience: audience(machine.WorkspaceName, service),
			IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(tokenLifetime)), ID: rand.Text(),
		},
		Agent: req.Agent, Machine: machine.Name, MachineID: machine.Machine, Workspace: machine.WorkspaceName, Service: service,
	}).Serialize()
}

func (h *Hub) jwks(w http.ResponseWriter, _ *http.Request, _ netip.Addr) error {
	key, err := h.tokenKey()
	if err == nil {
		writeJSON(w, http.StatusOK, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}})
	}
	return err
}

type verifyRequest struct {
	Token    string `json:"token"`
	Audience string `json:"audience"`
}

type verdict struct {
	Active bool `json:"active"`
	*claims
}

func (h *Hub) verify(w http.ResponseWriter, r *http.Request, _ netip.Addr) error {
	req, err := readJSON[verifyRequest](r)
	if err != nil {
		return err
	}
	c := h.validClaims(req)
	if c != nil {
		if _, err := h.store.Credential(r.Context(), c.MachineID); hubapi.CodeOf(err) != "" {
			c = nil // the machine has been deleted since
		} else if err != nil {
			return err
		}
	}
	writeJSON(w, http.StatusOK, verdict{Active: c != nil, claims: c})
	return nil
}

// validClaims returns nil unless the token is this hub's, current and for that audience.
func (h *Hub) validClaims(req verifyRequest) *claims {
	token, err := jwt.ParseSigned(strings.TrimSpace(req.Token), []jose.SignatureAlgorithm{jose.EdDSA})
	var c claims
	if err != nil || token.Claims(h.self.TokenKey.Public(), &c) != nil {
		return nil
	}
	if !h.now().Before(c.Expiry.Time()) || !c.Audience.Contains(strings.ToLower(req.Audience)) {
		return nil
	}
	return &c
}
