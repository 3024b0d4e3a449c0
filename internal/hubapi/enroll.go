package hubapi

import (
	"context"
	"crypto/ed25519"
)

const (
	minInstallation = 16
	maxInstallation = 128
)

// Identity is what a machine makes for itself. It is stored before [Enroll] is
// called, since enrolling again as the same machine takes both parts.
type Identity struct {
	Installation string // random, such as crypto/rand.Text gives
	Key          ed25519.PrivateKey
}

// Membership is a machine's place in a workspace. It holds no secret.
type Membership struct {
	Hub       Address `json:"hub"`
	Workspace string  `json:"workspace"`
	Machine   string  `json:"machine"` // an id
}

// EnrollRequest spends an enrolment key.
type EnrollRequest struct {
	Secret       []byte            `json:"secret"`
	HubURL       string            `json:"hub_url"`
	Name         string            `json:"name"`
	Installation string            `json:"installation"`
	Key          ed25519.PublicKey `json:"key"`
	Signature    []byte            `json:"signature"`
}

// EnrollReply says what the machine has become.
type EnrollReply struct {
	Workspace string `json:"workspace"`
	Machine   string `json:"machine"`
}

func (r EnrollRequest) message() []byte {
	return signed("sandboxd enroll 1", string(r.Secret), r.HubURL, r.Name, r.Installation)
}

// Checked returns the request in canonical form, if it is valid and its sender holds its key.
func (r EnrollRequest) Checked() (_ EnrollRequest, err error) {
	if !verify(r.Key, r.message(), r.Signature) {
		return r, Errorf(CodeUnauthorized, "", "the request is not signed by the key that it enrols")
	}
	if len(r.Installation) < minInstallation || len(r.Installation) > maxInstallation {
		return r, Errorf(CodeInvalid, "", "an installation id has %d to %d characters", minInstallation, maxInstallation)
	}
	if r.HubURL, err = CanonicalURL(r.HubURL); err != nil {
		return r, err
	}
	r.Name, err = CanonicalMachineName(r.Name)
	return r, err
}

// Enroll joins the key's workspace under a name. A refusal leaves the key usable.
func Enroll(ctx context.Context, key EnrollmentKey, self Identity, name string, dial DialFunc) (Membership, error) {
	req := EnrollRequest{
		Secret: key.Secret, HubURL: key.Hub.URL, Name: name,
		Installation: self.Installation, Key: self.Key.Public().(ed25519.PublicKey),
	}
	req.Signature = ed25519.Sign(self.Key, req.message())
	if _, err := req.Checked(); err != nil {
		return Membership{}, err
	}
	to, err := key.Hub.route(dial)
	if err != nil {
		return Membership{}, err
	}
	reply, err := post[EnrollReply](ctx, to, PathEnroll, req)
	if err != nil {
		return Membership{}, err
	}
	// The machine's owner agreed to that workspace, and both values may end up in a path or a variable.
	if id, err := CanonicalName("machine", reply.Machine); err != nil || id != reply.Machine || reply.Workspace != key.Workspace {
		return Membership{}, Errorf(CodeInvalid, "ask for a new enrolment key",
			"the hub answered with machine %.80q in workspace %.80q, which does not fit the key", reply.Machine, reply.Workspace)
	}
	return Membership{Hub: key.Hub, Workspace: reply.Workspace, Machine: reply.Machine}, nil
}
