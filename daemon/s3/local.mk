libdaemon_a_SOURCES += \
	daemon/s3/address.c daemon/s3/address.h \
	daemon/s3/bucket.c daemon/s3/bucket.h \
	daemon/s3/credentials.c daemon/s3/credentials.h \
	daemon/s3/objects.c daemon/s3/s3.h \
	daemon/s3/permissions.c \
	daemon/s3/request.c daemon/s3/request.h \
	daemon/s3/signature.c daemon/s3/signature.h \
	daemon/s3/upload.c \
	daemon/s3/xml.c daemon/s3/xml.h
