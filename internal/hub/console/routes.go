package console

import "sandboxd/internal/hub/store"

// A handler answers a request, or returns why not before it has written anything.
type handler func(*request) error

// A route is one address, and who may use it.
type route struct {
	// pattern is for [http.ServeMux]. A {workspace} in it must be one of the
	// caller's organisation, and becomes the request's workspace. A GET changes nothing.
	pattern string
	role    store.Role // the least that may
	serve   handler
	// again shows a refused form once more, with what was typed and the error.
	// Without it, an error gets a page of its own.
	again handler
}

// Who else may use a route. Neither is a role, so no person has one.
const (
	anyone        store.Role = "anyone"
	administrator store.Role = "platform administrator"
)

const inWorkspace = "/w/{workspace}"

func (c *Console) routes() []route {
	return []route{
		{"/", anyone, notFound, nil},
		{"GET /static/{file...}", anyone, static, nil},

		{"GET /login", anyone, c.loginPage, nil},
		{"POST /login", anyone, c.signIn, c.loginPage},
		{"POST /logout", store.Viewer, c.signOut, nil},
		{"GET /join/{secret}", anyone, c.joinPage, nil},
		{"POST /join/{secret}", anyone, c.join, c.joinPage},
		{"GET /reset/{secret}", anyone, c.resetPage, nil},
		{"POST /reset/{secret}", anyone, c.reset, c.resetPage},

		{"GET /admin/login", anyone, c.adminLoginPage, nil},
		{"POST /admin/login", anyone, c.adminSignIn, c.adminLoginPage},
		{"POST /admin/logout", administrator, c.adminSignOut, nil},
		{"GET /admin", administrator, c.adminPage, nil},
		{"POST /admin/organisations", administrator, c.createOrganisation, c.adminPage},
		{"POST /admin/organisations/{organisation}/invitation", administrator, c.inviteFirstOwner, c.adminPage},

		{"GET /{$}", store.Viewer, c.home, nil},
		{"GET /profile", store.Viewer, c.profilePage, nil},
		{"POST /profile", store.Viewer, c.setProfile, c.profilePage},
		{"GET /profile/password", store.Viewer, c.passwordPage, nil},
		{"POST /profile/password", store.Viewer, c.setPassword, c.passwordPage},
		{"POST /profile/logins/{login}/end", store.Viewer, c.endLogin, c.profilePage},
		{"GET /changes", store.Viewer, c.changesPage, nil},

		{"GET /people", store.Viewer, c.peoplePage, nil},
		{"POST /invitations", store.Admin, c.invite, c.peoplePage},
		{"POST /links/{link}/withdraw", store.Admin, c.withdrawLink, c.peoplePage},
		{"GET /people/{person}", store.Admin, c.personPage, nil},
		{"POST /people/{person}/role", store.Admin, c.setRole, c.personPage},
		{"POST /people/{person}/reset", store.Admin, c.offerReset, c.personPage},
		{"POST /people/{person}/logout", store.Admin, c.endLogins, c.personPage},
		{"POST /people/{person}/remove", store.Admin, c.removePerson, c.personPage},

		{"GET /settings", store.Admin, c.settingsPage, nil},
		{"POST /settings", store.Admin, c.renameOrganisation, c.settingsPage},
		{"POST /workspaces", store.Admin, c.createWorkspace, c.settingsPage},
		{"GET " + inWorkspace + "/delete", store.Admin, c.deleteWorkspacePage, nil},
		{"POST " + inWorkspace + "/delete", store.Admin, c.deleteWorkspace, c.deleteWorkspacePage},

		{"GET " + inWorkspace + "/machines", store.Viewer, c.machinesPage, nil},
		{"POST " + inWorkspace + "/machines", store.Member, c.addMachine, c.machinesPage},
		{"GET " + inWorkspace + "/machines/{machine}", store.Viewer, c.machinePage, nil},
		{"POST " + inWorkspace + "/machines/{machine}/rename", store.Member, c.renameMachine, c.machinePage},
		{"POST " + inWorkspace + "/machines/{machine}/delete", store.Member, c.deleteMachine, c.machinePage},
		{"GET " + inWorkspace + "/network", store.Viewer, c.networkPage, nil},
		{"POST " + inWorkspace + "/network", store.Member, c.networkPage, nil},
		{"GET " + inWorkspace + "/network/connections", store.Viewer, c.connectionsPage, nil},
		{"GET " + inWorkspace + "/network/questions", store.Viewer, c.questionsPage, nil},
		{"POST " + inWorkspace + "/network/questions/{machine}", store.Member, c.answerQuestion, c.questionsPage},
		{"GET " + inWorkspace + "/policy", store.Viewer, c.policyPage, nil},
		{"POST " + inWorkspace + "/policy", store.Admin, c.setPolicy, c.policyPage},

		{"GET " + inWorkspace + "/agents", store.Viewer, c.agentsPage, nil},
		{"GET " + inWorkspace + "/agents/new", store.Member, c.newAgentPage, nil},
		{"POST " + inWorkspace + "/agents", store.Member, c.createAgent, c.newAgentPage},
		{"GET " + inWorkspace + "/agents/{machine}/{agent}", store.Viewer, c.agentPage, nil},
		{"GET " + inWorkspace + "/agents/{machine}/{agent}/terminal", store.Viewer, c.terminal, nil},
		{"POST " + inWorkspace + "/agents/{machine}/{agent}/stop", store.Member, c.stopAgent, c.agentPage},
		{"POST " + inWorkspace + "/agents/{machine}/{agent}/delete", store.Member, c.deleteAgent, c.agentPage},
	}
}

// A tab is a link in the bar at the top of every page.
type tab struct {
	Label, Path string
	Current     bool
}

func (r *request) tabs() (tabs []tab) {
	if w := r.workspacePath(); r.workspace.ID != "" {
		tabs = []tab{
			{Label: "Machines", Path: w + "/machines"},
			{Label: "Agents", Path: w + "/agents"},
			{Label: "Network", Path: w + "/network"},
			{Label: "Policy", Path: w + "/policy"},
		}
	}
	tabs = append(tabs, tab{Label: "People", Path: "/people"}, tab{Label: "Changes", Path: "/changes"})
	if r.login.Person.Role.Includes(store.Admin) {
		tabs = append(tabs, tab{Label: "Settings", Path: "/settings"})
	}
	return tabs
}
