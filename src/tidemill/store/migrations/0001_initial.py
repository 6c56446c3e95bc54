import django.db.models.deletion
import django.db.models.functions.datetime
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import tidemill.core.states


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                ("email", models.EmailField(max_length=254, unique=True)),
                ("name", models.TextField(default="")),
                ("timezone", models.TextField(default="")),
                ("is_operator", models.BooleanField(default=False)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Claim",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("workspace", models.BigIntegerField()),
                ("run", models.BigIntegerField()),
                ("position", models.IntegerField(null=True)),
                ("queue", models.TextField()),
                ("order", models.TextField()),
                ("needs_code", models.BooleanField()),
                ("offered", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("stopping", models.TextField(null=True)),
                ("host", models.UUIDField(null=True)),
                ("started", models.TextField(null=True)),
                ("progress", models.TextField(null=True)),
                ("done", models.TextField(null=True)),
                ("news", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Counter",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("value", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Guess",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("account", models.TextField(db_index=True)),
                ("source", models.TextField(db_index=True)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Host",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("role", models.TextField()),
                ("machine", models.TextField()),
                ("folder", models.TextField()),
                ("pid", models.IntegerField()),
                ("version", models.TextField()),
                ("key", models.TextField()),
                ("shares_files", models.BooleanField()),
                ("started", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("seen", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("session", models.IntegerField(default=0)),
                ("leads", models.BooleanField(default=False)),
                ("url", models.TextField(default="")),
                ("watching", models.BooleanField(default=False)),
                ("queues", models.JSONField(default=list)),
                ("slots", models.IntegerField(default=0)),
                ("code", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("title", models.TextField()),
                ("stage", models.TextField()),
                ("position", models.IntegerField(default=0)),
                ("state", models.TextField(default=tidemill.core.states.JobState["ACTIVE"])),
                ("removed", models.BooleanField(default=False)),
                ("deleted", models.BooleanField(default=False)),
                ("ad_hoc", models.BooleanField(default=False)),
                ("webhook_digest", models.TextField(default="")),
                ("schedule", models.JSONField(null=True)),
                ("slots_after", models.DateTimeField(default=django.utils.timezone.now)),
                ("idle", models.TextField(null=True)),
                ("idle_until", models.DateTimeField(null=True)),
                ("behind", models.BooleanField(default=False)),
                ("owed_to", models.TextField(default="")),
                ("waiting", models.TextField(default="")),
                ("stalled", models.BooleanField(default=False)),
                ("last_run", models.BigIntegerField(null=True)),
                ("last_status", models.TextField(null=True)),
                ("succeeded", models.DateTimeField(null=True)),
                ("as_of", models.JSONField(default=dict)),
                ("failures", models.IntegerField(default=0)),
                ("outage", models.BooleanField(default=False)),
                ("probe_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Request",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.TextField()),
                ("subject", models.BigIntegerField(default=0)),
                ("step", models.TextField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="ResetLink",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("digest", models.TextField(unique=True)),
                ("expires", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(default="")),
                ("digest", models.TextField(unique=True)),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tokens", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="IdempotencyKey",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "user_id", "key", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("key", models.TextField()),
                ("request", models.TextField()),
                ("run", models.BigIntegerField()),
                ("expires", models.DateTimeField(db_index=True)),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SeenFiles",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, primary_key=True, serialize=False, to="store.job"
                    ),
                ),
                ("files", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="JobVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.IntegerField()),
                ("saved", models.DateTimeField(default=django.utils.timezone.now)),
                ("rescheduled", models.DateTimeField()),
                ("guarded", models.BooleanField(default=False)),
                ("outline_data", models.TextField()),
                ("definition", models.JSONField()),
                ("plan_data", models.TextField()),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="versions", to="store.job"
                    ),
                ),
                (
                    "saved_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="version",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="store.jobversion",
            ),
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("trigger", models.TextField()),
                ("requested", models.DateTimeField()),
                ("after", models.TextField(default="")),
                ("slot", models.DateTimeField(null=True)),
                ("interval_start", models.DateTimeField()),
                ("interval_end", models.DateTimeField()),
                ("open", models.BooleanField(default=True)),
                ("sets_off", models.BooleanField(default=True)),
                ("arguments", models.JSONField(default=dict)),
                ("status", models.TextField(default=tidemill.core.states.Status["PENDING"])),
                ("started", models.DateTimeField(null=True)),
                ("ended", models.DateTimeField(null=True)),
                ("reason", models.TextField(default="")),
                ("stalled", models.BooleanField(default=False)),
                ("error", models.TextField(null=True)),
                ("cause", models.TextField(null=True)),
                ("rows", models.BigIntegerField(null=True)),
                ("warnings", models.JSONField(default=list)),
                ("as_of", models.JSONField(default=dict)),
                ("retried", models.DateTimeField(null=True)),
                ("stopping", models.TextField(null=True)),
                ("acknowledged", models.DateTimeField(null=True)),
                ("refetched_by", models.BigIntegerField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="runs", to="store.job"
                    ),
                ),
                (
                    "requested_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="store.jobversion",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Extract",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.IntegerField()),
                ("table", models.TextField()),
                ("day", models.DateField(null=True)),
                ("rows", models.BigIntegerField()),
                ("bytes", models.BigIntegerField()),
                ("path", models.TextField()),
                ("overwritten_by", models.BigIntegerField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="extracts",
                        to="store.job",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="extracts", to="store.run"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SignInLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.TextField(unique=True)),
                ("expires", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Slot",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "job_id", "instant", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("instant", models.DateTimeField()),
                ("last", models.DateTimeField()),
                ("count", models.IntegerField()),
                ("run", models.BigIntegerField()),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="slots",
                        to="store.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "position", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("position", models.IntegerField()),
                ("name", models.TextField()),
                ("status", models.TextField()),
                ("started", models.DateTimeField(null=True)),
                ("ended", models.DateTimeField(null=True)),
                ("attempts", models.JSONField()),
                ("first_attempt", models.IntegerField()),
                ("reason", models.TextField()),
                ("error", models.TextField(null=True)),
                ("cause", models.TextField(null=True)),
                ("rows", models.BigIntegerField(null=True)),
                ("detail", models.TextField()),
                ("fraction", models.FloatField(null=True)),
                ("warnings", models.JSONField()),
                ("output", models.JSONField()),
                ("not_before", models.DateTimeField(null=True)),
                ("polling", models.BooleanField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="store.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Workspace",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(unique=True)),
                ("from_files", models.BooleanField(default=False)),
                ("definition", models.JSONField(default=dict)),
                ("limits_data", models.JSONField(default=dict)),
                ("revision", models.BigIntegerField(default=0)),
                ("fingerprint", models.TextField(default="")),
                ("sql_files", models.JSONField(default=list)),
                ("edition", models.JSONField(null=True)),
                ("superseded", models.JSONField(default=list)),
                ("code", models.TextField(default="")),
                ("filed", models.JSONField(default=dict)),
                ("deleted", models.BooleanField(default=False)),
                ("guarded", models.BooleanField(default=False)),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="children",
                        to="store.workspace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "workspace_id", "month", "job", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("month", models.DateField()),
                ("job", models.TextField()),
                ("seconds", models.FloatField()),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="usage",
                        to="store.workspace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tag",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "workspace_id",
                        "facet",
                        "value",
                        "version_id",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("facet", models.TextField()),
                ("value", models.TextField()),
                (
                    "version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tags", to="store.jobversion"
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tags",
                        to="store.workspace",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="workspace",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="runs", to="store.workspace"
            ),
        ),
        migrations.CreateModel(
            name="Model",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("definition", models.JSONField()),
                ("resolved", models.JSONField()),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="models", to="store.workspace"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("role", models.TextField()),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="memberships", to="store.workspace"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="workspace",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="jobs", to="store.workspace"
            ),
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("email", models.EmailField(max_length=254)),
                ("role", models.TextField()),
                ("digest", models.TextField(unique=True)),
                ("expires", models.DateTimeField()),
                (
                    "invited_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="invitations", to="store.workspace"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Connection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("kind", models.TextField()),
                ("definition", models.JSONField()),
                ("sealed", models.TextField()),
                ("signature", models.TextField()),
                ("guarded", models.BooleanField(default=False)),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="connections", to="store.workspace"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("who", models.TextField()),
                ("door", models.TextField()),
                ("action", models.TextField()),
                ("subject", models.TextField()),
                ("detail", models.TextField(default="")),
                (
                    "workspace",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="audit",
                        to="store.workspace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.TextField()),
                ("about", models.TextField()),
                ("day", models.DateField()),
                ("via", models.TextField()),
                ("address", models.TextField()),
                ("raised", models.DateTimeField()),
                ("run", models.BigIntegerField(null=True)),
                ("subject", models.TextField()),
                ("text", models.TextField()),
                ("next_try", models.DateTimeField(null=True)),
                ("tries", models.IntegerField(default=0)),
                ("sent", models.DateTimeField(null=True)),
                ("error", models.TextField(null=True)),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="alerts", to="store.workspace"
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="jobversion",
            constraint=models.UniqueConstraint(fields=("job", "number"), name="version_number"),
        ),
        migrations.AddIndex(
            model_name="extract",
            index=models.Index(fields=["job", "table", "run"], name="extracts_of_table"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["workspace", "id"], name="runs_of_workspace"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["job", "id"], name="runs_of_job"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("ended", None)), fields=["job", "ended"], name="runs_not_ended"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("ended__isnull", False)),
                fields=["workspace", "ended", "status", "job", "started"],
                name="runs_by_end",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("ended__isnull", False), ("refetched_by", None)),
                fields=["job", "status", "id"],
                name="runs_by_outcome",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(
                    ("status", "failed"),
                    models.Q(("acknowledged", None), ("acknowledged__lt", models.F("ended")), _connector="OR"),
                ),
                fields=["workspace", "id", "job"],
                name="runs_to_review",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("requested_by__isnull", False)), fields=["requested_by", "id"], name="runs_of_user"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("refetched_by__isnull", False)), fields=["refetched_by"], name="runs_refetched"
            ),
        ),
        migrations.AddConstraint(
            model_name="model",
            constraint=models.UniqueConstraint(fields=("workspace", "name"), name="model_name"),
        ),
        migrations.AddConstraint(
            model_name="membership",
            constraint=models.UniqueConstraint(fields=("user", "workspace"), name="one_role"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("deleted", False)), fields=("workspace", "name"), name="job_name"
            ),
        ),
        migrations.AddConstraint(
            model_name="invitation",
            constraint=models.UniqueConstraint(fields=("workspace", "email"), name="one_invitation"),
        ),
        migrations.AddConstraint(
            model_name="connection",
            constraint=models.UniqueConstraint(fields=("workspace", "name"), name="connection_name"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(
                condition=models.Q(("next_try__isnull", False)), fields=["next_try"], name="alerts_to_send"
            ),
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(
                fields=("workspace", "kind", "about", "day", "via", "address"), name="once_a_day"
            ),
        ),
    ]
