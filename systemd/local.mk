systemdsystemunit_DATA = systemd/tracesymd.service
dist_systemdsystemunit_DATA = systemd/tracesymd.socket
dist_sysusers_DATA = systemd/tracesym.conf
EXTRA_DIST += systemd/settings.awk systemd/tracesymd.conf.in systemd/tracesymd.service.in
CLEANFILES += systemd/tracesymd.conf systemd/tracesymd.service

systemd/tracesymd.service: systemd/tracesymd.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(fill_in_paths) $< >$@.new && mv $@.new $@

systemd/tracesymd.conf: systemd/tracesymd.conf.in systemd/settings.awk $(help_sources)
	$(fill_in_help)

sampledir = $(pkgdatadir)
if CAN_RUN_PROGRAMS
sample_DATA = systemd/tracesymd.conf
endif
configuration = $(DESTDIR)$(sysconfdir)/tracesym/tracesymd.conf

# An administrator's edits outlive both an installation and its removal.
.PHONY: install-configuration uninstall-configuration
install-data-local: install-configuration
uninstall-local: uninstall-configuration

install-configuration: $(sample_DATA)
	$(MKDIR_P) '$(DESTDIR)$(sysconfdir)/tracesym'
	test -e '$(configuration)' || $(INSTALL_DATA) $(or $<,/dev/null) '$(configuration)'

uninstall-configuration:
	grep -qsv -e '^#' -e '^$$' '$(configuration)' || rm -f '$(configuration)'
