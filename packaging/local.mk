# The manual, and what is made from the programs' --help.

EXTRA_DIST += debian packaging
# What the manual links to keeps its place in the tree.
nobase_doc_DATA = README.md LICENSE NEWS packaging/haproxy.cfg schema/openapi.json scripts/packages
manualdir = $(docdir)/docs
manual_DATA = $(wildcard $(srcdir)/docs/*.md $(srcdir)/docs/*.png)

fill_in_paths = sed -e 's|@bindir[@]|$(bindir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' \
	-e 's|@docdir[@]|$(docdir)|g' -e 's|@VERSION[@]|$(VERSION)|g'

# For a rule whose first prerequisites are a template and its writer.
help_sources = packaging/help.awk Makefile tracesymc$(EXEEXT) tracesymd$(EXEEXT)
fill_in_help = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(fill_in_paths) $< | \
	$(AWK) -f $(srcdir)/packaging/help.awk -f $(word 2,$^) >$@.new && mv $@.new $@

man_pages = man/tracesymc.1 man/tracesymd.conf.5 man/tracesymd.8
bash_completions = completions/tracesymc completions/tracesymd
fish_completions = completions/tracesymc.fish completions/tracesymd.fish
CLEANFILES += $(man_pages) $(bash_completions) $(fish_completions) completions/_tracesym

$(man_pages): man/%: packaging/man/%.in packaging/man/roff.awk $(help_sources)
	$(fill_in_help)
$(bash_completions): packaging/completions/bash.in packaging/completions/bash.awk $(help_sources)
	$(fill_in_help)
$(fish_completions): completions/%: packaging/completions/%.in packaging/completions/fish.awk \
		$(help_sources)
	$(fill_in_help)
completions/_tracesym: packaging/completions/zsh.in packaging/completions/zsh.awk $(help_sources)
	$(fill_in_help)

bashcompletiondir = $(datadir)/bash-completion/completions
fishcompletiondir = $(datadir)/fish/vendor_completions.d
zshcompletiondir = $(datadir)/zsh/site-functions

if CAN_RUN_PROGRAMS
man_MANS = $(man_pages)
bashcompletion_DATA = $(bash_completions)
fishcompletion_DATA = $(fish_completions)
zshcompletion_DATA = completions/_tracesym
endif

# Whole folders are distributed, with whatever running the tests left in them.
dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

# The folders that are tracesym's alone, unless something of the user's is left in them.
uninstall-hook:
	for folder in '$(pkglibexecdir)' '$(pkgdatadir)' '$(docdir)' '$(sysconfdir)/tracesym'; do \
		test ! -d '$(DESTDIR)'"$$folder" || \
			find '$(DESTDIR)'"$$folder" -type d -empty -delete || exit; \
	done

installcheck-local:
	$(srcdir)/scripts/check-installation '$(DESTDIR)$(bindir)'

# The system tests take minutes. To run them too: DISTCHECK_CONFIGURE_FLAGS=--enable-system-tests
AM_DISTCHECK_CONFIGURE_FLAGS = --disable-system-tests
