"""Mail, by SMTP."""

import mimetypes
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage, MIMEPart
from email.utils import formatdate, parseaddr
from typing import cast
from urllib.parse import unquote, urlsplit

from tidemill.connectors.addresses import guard, is_loopback
from tidemill.connectors.outboxes import Message
from tidemill.connectors.workspace import Workspace
from tidemill.core.errors import OutcomeUnknown, TidemillError, Unreachable
from tidemill.spec.connections.messaging import Smtp, check_address

TIMEOUT = 30
# For sending the message, and again for the answer: a server may scan it first. Giving up leaves the outcome unknown.
ANSWER_TIMEOUT = 240
# Base64 in lines, and room for the text.
ENCODED, ROOM = 1.37, 200_000


class Mail:
    def __init__(self, name: str, definition: Smtp, workspace: Workspace) -> None:
        self._name, self._definition, self._workspace = name, definition, workspace
        self._url = urlsplit(definition.url)

    def takes(self, size: int) -> bool:
        if size > self._definition.max_attachment_mb * 1_000_000:
            return False
        if size < ROOM:
            return True
        with self._session() as smtp:
            limit = smtp.esmtp_features.get("size", "")
        return not limit.isdigit() or int(limit) == 0 or size * ENCODED + ROOM <= int(limit)

    def test(self) -> None:
        with self._session():
            pass

    def send(self, message: Message, address: str | None) -> None:
        assert address
        sender, recipient = _in_ascii(check_address(self._definition.sender)), _in_ascii(address)
        international = not (sender + recipient).isascii()
        rules = (policy.SMTPUTF8 if international else policy.SMTP).clone(cte_type="7bit")
        content = self._compose(message, recipient, rules).as_bytes()
        with self._session() as smtp:
            self._expect(
                smtp.mail(sender, ["SMTPUTF8", "BODY=8BITMIME"] if international else []), f"the sender {sender}"
            )
            self._expect(smtp.rcpt(recipient), address)
            if smtp.sock:
                smtp.sock.settimeout(ANSWER_TIMEOUT)
            try:
                answer = smtp.data(content)
            except smtplib.SMTPDataError as refusal:
                answer = refusal.smtp_code, cast(bytes, refusal.smtp_error)
            except OSError as error:
                raise OutcomeUnknown(
                    f"'{self._name}' went silent before it confirmed the message ({error}), so it may have "
                    f"arrived. Ask {address}, and retry by hand if it has not."
                ) from None
            self._expect(answer, "the message")

    def _compose(self, message: Message, recipient: str, rules: policy.EmailPolicy[EmailMessage]) -> EmailMessage:
        mail = EmailMessage(rules)
        user, _, domain = _in_ascii(check_address(self._definition.sender)).rpartition("@")
        # In parts, or a domain that is not ASCII would be written as an encoded word, which is no address.
        mail["From"] = Address(parseaddr(self._definition.sender)[0], user, domain)
        mail["To"], mail["Date"] = recipient, formatdate()
        # The space keeps a title from being read as an encoded word, which could hide a line break.
        mail["Subject"] = " ".join(message.subject.replace("=?", "= ?").split())
        mail["Message-ID"], mail["Auto-Submitted"] = f"<{message.id}@{domain}>", "auto-generated"
        mail.set_content(message.text)
        if message.html:
            mail.add_alternative(message.html, subtype="html")
            for name, image in message.images.items():
                page = cast(MIMEPart, mail.get_body(("related", "html")))
                page.add_related(image, "image", "png", cid=f"<{name}>", disposition="inline")
        if file := message.attachment:
            main, _, sub = (mimetypes.guess_type(file.name)[0] or "application/octet-stream").partition("/")
            charset = {"charset": "utf-8"} if main == "text" else {}
            mail.add_attachment(file.read_bytes(), main, sub, filename=file.name, params=charset)
        return mail

    def _expect(self, answer: tuple[int, bytes], what: str) -> None:
        code, text = answer
        if code not in (250, 251):
            fix = (
                "It may work later: retry, or set 'retries'." if code < 500 else "Check the addresses and the sign-in."
            )
            raise TidemillError(f"'{self._name}' refused {what}: {code} {text.decode(errors='replace')}. {fix}")

    @contextmanager
    def _session(self) -> Iterator[smtplib.SMTP]:
        name, host, implicit = self._name, self._url.hostname or "", self._url.scheme == "smtps"
        port = self._url.port or (465 if implicit else 587)
        try:
            tls = self._tls(host)
            with guard(name, name in self._workspace.guarded):
                smtp = (
                    smtplib.SMTP_SSL(host, port, timeout=TIMEOUT, context=tls)
                    if implicit
                    else smtplib.SMTP(host, port, timeout=TIMEOUT)
                )
            with closing(smtp):
                smtp.ehlo_or_helo_if_needed()
                if not implicit and smtp.has_extn("starttls"):
                    smtp.starttls(context=tls)
                    smtp.ehlo()
                elif not implicit and not is_loopback(host):
                    raise TidemillError(
                        f"'{name}' offers no TLS, so nothing was sent. Use a port that does, such as 587."
                    )
                if user := self._definition.user or unquote(self._url.username or ""):
                    smtp.login(user, self._definition.password or unquote(self._url.password or ""))
                yield smtp
                with suppress(OSError):  # the message is safe by now
                    smtp.quit()
        except smtplib.SMTPAuthenticationError as error:
            raise TidemillError(
                f"'{name}' refused the sign-in ({error.smtp_code}). Check 'user' and 'password'."
            ) from None
        except ssl.SSLCertVerificationError as error:
            raise TidemillError(
                f"'{name}' has a certificate that is not trusted: {error.verify_message}. Set 'ca_file'."
            ) from None
        except (smtplib.SMTPNotSupportedError, UnicodeEncodeError) as error:
            reason = error if isinstance(error, smtplib.SMTPException) else "SMTP sign-in takes only ASCII."
            raise TidemillError(f"'{name}' cannot be used so: {reason}") from None
        except OSError as error:
            raise Unreachable(
                f"'{name}' did not answer at {host}:{port}: {error}. Check its 'url' and that it is up."
            ) from None

    def _tls(self, host: str) -> ssl.SSLContext:
        if ca_file := self._definition.ca_file:
            try:
                return ssl.create_default_context(cafile=self._workspace.home.project / ca_file)
            except OSError as error:
                raise TidemillError(f"'{self._name}' cannot read its ca_file {ca_file}: {error}") from None
        if not is_loopback(host):
            return ssl.create_default_context()
        # Nothing leaves the machine, and a local relay's certificate is rarely made out to "localhost".
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


def _in_ascii(address: str) -> str:
    name, _, domain = address.rpartition("@")
    return f"{name}@{domain.encode('idna').decode()}"
