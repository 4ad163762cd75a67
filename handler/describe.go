package handler

import (
	"maps"
	"slices"

	"kslate.dev/kslate/api"
)

func (c *call) whoami(*Nothing) (*api.Caller, error) { return &c.caller, orNil(c.malformed) }

func (c *call) listClasses(*Nothing) (*api.ClassList, error) {
	if c.malformed != nil {
		return nil, c.malformed
	}
	return judged(c, func() (*api.ClassList, error) {
		list := &api.ClassList{}
		c.room.setAside(stubBytes * len(c.classes.Catalog)) // each is at least named
		for _, name := range slices.Sorted(maps.Keys(c.classes.Catalog)) {
			if access, refusal := c.classes.Admit(c.caller, name, ""); refusal == nil {
				list.Classes = append(list.Classes, c.fitView(access.View()))
			}
		}
		return list, c.reserveReply(0)
	})
}

func (c *call) getClass(request *api.ClassRequest) (*api.ClassView, error) {
	return judged(c, func() (*api.ClassView, error) {
		access, err := c.enterClass(request.Class, "", c.malformed)
		if err != nil {
			return nil, err
		}
		view := c.fitView(access.View())
		return &view, c.reserveReply(0)
	})
}

// fitView drops what there is no room for: the roles first, since "*" is spelt out in each, and then the fields.
func (c *call) fitView(view api.ClassView) api.ClassView {
	fits := func() bool {
		text, _ := api.Marshal(view) // if this fails, so does the reply
		return c.room.take(len(text))
	}
	if fits() {
		return view
	}
	if view.Roles, view.Truncated = nil, true; fits() {
		return view
	}
	return api.ClassView{Name: view.Name, Version: view.Version, Deleted: view.Deleted, Truncated: true}
}
